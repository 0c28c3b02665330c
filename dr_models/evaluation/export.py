"""From a fitted network to its frozen encoder."""

import copy
from collections.abc import Iterator
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.encoder import activity, samples
from dr_models.encoder.folder import CONFIG, ONNX, write_encoder
from dr_models.encoder.onnx import to_onnx
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.value_range import ValueRange
from dr_models.errors import UserError
from dr_models.evaluation.card import write_card
from dr_models.models.base import EncoderModel
from dr_models.models.catalogue import model_name
from dr_models.networks.axes import AxesNetwork
from dr_models.networks.base import Network
from dr_models.storage.disk import writing
from dr_models.storage.files import atomic
from dr_models.training.folder import training_samples


def export_encoder(
    model: EncoderModel,
    datamodule: CompendiumDataModule,
    folder: str | PathLike[str],
    *,
    name: str | None = None,
    onnx: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write the frozen encoder of a model that a Trainer has fitted, for `load_encoder` to open.

    Parameters
    ----------
    model : EncoderModel
        Fitted, or from `load_from_checkpoint`. Its present weights are exported.
    datamodule : CompendiumDataModule
        With the data and settings of that fit.
    folder : path
        Where to write it. It is also returned.
    name : str, optional
        What reports call the encoder; by default, the folder's name.
    onnx : bool
        Also write model.onnx; needs the onnx extra.
    overwrite : bool
        Replace an encoder that is there. Other files, and a model card that you have edited, stay.
    """
    folder, matrix = Path(folder).expanduser(), datamodule.matrix
    is_encoder = (folder / CONFIG).is_file() and (folder / samples.FILE).is_file()
    if folder.is_file() or (any(folder.glob("*")) and not (overwrite and is_encoder)):
        way_out = ", or pass overwrite=True" if is_encoder else ""
        raise UserError(f"{folder} already exists. Choose another folder{way_out}.")
    if model.details.get("is_fine_tuned"):
        raise UserError("Only its run knows all that a fine-tuned model has seen. Export it with `evaluate`.")
    model.check_fitted_on(matrix)
    network = copy.deepcopy(model.network).to(matrix.device, torch.float32).eval()
    config = {
        "name": name or folder.resolve().name,
        "model": model_name(type(model)),
        "architecture": model.architecture,
    }
    freeze(folder, config, network, matrix, training_samples(datamodule), onnx)
    return folder


@torch.no_grad()
def freeze(
    folder: Path,
    config: dict[str, Any],
    network: Network,
    matrix: SplitMatrix,
    trained_on: TrainingSamples,
    onnx: bool,
    run: Path | None = None,
) -> dict[str, Any]:
    """Write the encoder whose name, model and architecture `config` gives; returns its card's facts.

    What would give samples away goes to the `run`'s folder.
    """
    compendium, training = matrix.survey.compendium, matrix.indices(Part.TRAINING)
    training = training[matrix.n_measured[training] > 0]
    blocks = (matrix.log2(block).cpu().numpy() for block in matrix.blocks(training))
    value_range = ValueRange.measure(blocks, matrix.scaler.mean.cpu().numpy())
    probes = {gene: compendium.probes[gene] for gene in matrix.genes if gene in compendium.probes}
    config = config | {"value_range": asdict(value_range), "genes": matrix.genes, "probes": probes}
    ids, studies = compendium.samples[["sample", "study"]].to_numpy()[training].T
    active = activity.Activity.measure(_latents(network, matrix, training), ids, studies)
    files = {activity.FILE: active.anonymous().to_bytes()}
    if run:
        with writing(run), atomic(run / activity.FILE) as draft:
            draft.write_bytes(active.to_bytes())
    if onnx:
        files[ONNX] = to_onnx(network, matrix.scaler)
    write_encoder(folder, config, network, matrix.scaler, trained_on, files)
    facts = config | {
        "n_samples": len(training),
        "n_studies": len(set(studies)),
        "simulated": "simulated" in compendium.notes,
        "split": matrix.split,
        "quantiles": matrix.scaler.reference is not None,
    }
    write_card(folder, facts)
    return facts


def _latents(network: Network, matrix: SplitMatrix, rows: np.ndarray) -> Iterator[np.ndarray]:
    if isinstance(network, AxesNetwork):  # training left its scores in the cache
        scores = matrix.scores(network.axes)
        blocks = (network.encode_scores(matrix.on_device(scores[b, :-1])) for b in matrix.blocks(rows))
    else:
        blocks = (network.encode(matrix.rows(b)[0]) for b in matrix.blocks(rows))
    return (block.cpu().numpy() for block in blocks)
