"""From a run's best checkpoint to its frozen encoder."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from dr_models.data.coverage import MIN_COVERAGE
from dr_models.dataset.matrix import Matrix
from dr_models.dataset.splits import Part
from dr_models.encoder.folder import write_encoder
from dr_models.encoder.onnx import to_onnx
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.value_range import ValueRange
from dr_models.networks.base import Network
from dr_models.training.folder import RunFolder

_CARD = """\
# {name}

A frozen `{model}` encoder of gene expression, made with dr-models {version}: {n_genes:,} genes to {n_latent:,} latents.

## Use

```python
from dr_models import load_encoder, read_expression

latents = load_encoder("path/to/encoder").transform(read_expression("study.tsv"))
```

Or `dr-models encode path/to/encoder study.tsv -o latent.tsv`. It takes log2 expression; the training values ran from
{low:.3g} to {high:.3g}. Genes are matched by name, missing ones are filled in, and it needs at least {coverage:.0%} of them.

## Training data

{n_samples:,} {simulated}samples from {n_studies:,} studies, split by {split}. A study that shares samples with them is no
independent test; `dr-models benchmark` finds such overlap.

## Reconstruction of test samples

| | MSE, standardised | MSE, log2 | R-difference95th |
|---|---|---|---|
{table}

Good reconstruction does not show that the latents help to predict a phenotype.
"""


def export_encoder(
    run: RunFolder,
    settings: dict[str, Any],
    architecture: dict[str, Any],
    network: Network,
    matrix: Matrix,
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
    card = _CARD.format(
        name=config["name"],
        model=config["model"],
        version=version("dr-models"),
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
    files = {"README.md": card.encode()}
    if onnx:
        files["model.onnx"] = to_onnx(network, matrix.scaler)
    write_encoder(run.path / "encoder", config, network, matrix.scaler, TrainingSamples.read(run.path), files)


def _card_row(label: str, figures: dict[str, Any]) -> str:
    values = (figures[name] for name in ("mse", "mse_log2", "r_difference_95"))
    return f"| {label} | {' | '.join('' if value is None else f'{value:.4f}' for value in values)} |"
