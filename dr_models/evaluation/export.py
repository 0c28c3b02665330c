"""From a run's best checkpoint to its frozen encoder."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from dr_models import __version__
from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.data.coverage import MIN_COVERAGE
from dr_models.encoder import activity
from dr_models.encoder.folder import ONNX, write_encoder
from dr_models.encoder.onnx import to_onnx
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.value_range import ValueRange
from dr_models.networks.axes import AxesNetwork
from dr_models.networks.base import Network
from dr_models.training.folder import RunFolder

_CARD = Path(__file__).with_name("model_card.md")


def export_encoder(
    run: RunFolder,
    settings: dict[str, Any],
    architecture: dict[str, Any],
    network: Network,
    matrix: SplitMatrix,
    metrics: dict[str, Any],
    onnx: bool,
) -> None:
    compendium, training = matrix.survey.compendium, matrix.indices(Part.TRAINING)
    training = training[matrix.n_measured[training] > 0]
    blocks = (matrix.log2(block).cpu().numpy() for block in matrix.blocks(training))
    value_range = ValueRange.measure(blocks, matrix.scaler.mean.cpu().numpy())
    config = {
        "name": settings["name"],
        "model": settings["model"]["name"],
        "architecture": architecture,
        "value_range": asdict(value_range),
        "genes": matrix.genes,
        "probes": {gene: compendium.probes[gene] for gene in matrix.genes if gene in compendium.probes},
    }
    rows = {"This encoder": metrics["test"], "PCA of equal size": metrics["pca"]["test"]}
    card = _CARD.read_text(encoding="utf-8").format(
        name=config["name"],
        model=config["model"],
        version=__version__,
        n_genes=len(matrix.genes),
        n_latent=network.n_latent,
        low=value_range.low,
        high=value_range.high,
        coverage=MIN_COVERAGE,
        n_samples=len(training),
        simulated="simulated " if "simulated" in compendium.notes else "",
        n_studies=compendium.samples["study"].iloc[training].nunique(),
        split=settings["data"]["split"],
        table="\n".join(_card_row(label, figures) for label, figures in rows.items()),
    )
    ids, studies = compendium.samples[["sample", "study"]].to_numpy()[training].T
    active = activity.Activity.measure(_latents(network, matrix, training), ids, studies)
    files = {"README.md": card.encode(), activity.FILE: active.to_bytes()}
    if onnx:
        files[ONNX] = to_onnx(network, matrix.scaler)
    write_encoder(run.path / "encoder", config, network, matrix.scaler, TrainingSamples.read(run.path), files)


def _latents(network: Network, matrix: SplitMatrix, rows: np.ndarray) -> Iterator[np.ndarray]:
    if isinstance(network, AxesNetwork):  # training left its scores in the cache
        scores = matrix.scores(network.axes)
        blocks = (network.encode_scores(matrix.on_device(scores[b, :-1])) for b in matrix.blocks(rows))
    else:
        blocks = (network.encode(matrix.rows(b)[0]) for b in matrix.blocks(rows))
    return (block.cpu().numpy() for block in blocks)


def _card_row(label: str, figures: dict[str, Any]) -> str:
    values = (figures[name] for name in ("mse", "mse_log2", "r_difference_95"))
    return f"| {label} | {' | '.join('' if value is None else f'{value:.4f}' for value in values)} |"
