"""The predictors that each representation gives a classifier."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.data.genes import align_genes, has_genes
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError, examples
from dr_models.numerics.ica import NoCredibleComponent
from dr_models.numerics.ica.estimator import ConsensusICA
from dr_models.numerics.projections import cca_directions, lol_directions, spanning_axes
from dr_models.phenotype.harmonise import encode_harmonised, fill_missing, harmonise

SUPERVISED = ("lol", "cca")
COVERED = "gene:"  # before an encoder's name: the genes that it covers


@dataclass(frozen=True)
class Representation:
    name: str
    kind: str  # one of settings.REPRESENTATIONS, or "encoder"
    encoder: FrozenEncoder | None = None  # with the kind "gene", it limits the genes to its own

    def identity(self, settings: BenchmarkSettings) -> list[object]:
        """All that its predictors depend on, apart from the data."""
        if self.encoder:
            return [self.kind, self.encoder.digest if self.kind == "encoder" else sorted(self.encoder.genes)]
        ica = [settings.ica_components, settings.ica_runs, settings.ica_standardise, settings.seed]
        return [self.kind, {"lol": settings.lol_components, "cica": ica}.get(self.kind)]


@dataclass(frozen=True)
class Predictors:
    """For LOL and CCA these are the inputs of `project`, which needs a training set's labels."""

    names: np.ndarray
    values: list[np.ndarray]  # samples x predictors: of one study, or of the training and the test rows


def list_representations(settings: BenchmarkSettings, encoders: Sequence[str | Path]) -> list[Representation]:
    listed = [Representation(kind, kind) for kind in settings.representations]
    for encoder in (FrozenEncoder(Path(folder)) for folder in encoders):
        # A run may well be called pca or cica, as the single-study representations are.
        name = (
            f"{encoder.name} (encoder)"
            if encoder.name in ("gene", *settings.representations)
            else encoder.name
        )
        listed += [Representation(name, "encoder", encoder), Representation(COVERED + name, "gene", encoder)]
    if repeated := [name for name, count in Counter(item.name for item in listed).items() if count > 1]:
        raise UserError(
            f"encoders: more than one is named {examples(repeated[:1])}. List each once, and give each "
            "run a name of its own."
        )
    if not listed:
        raise UserError("There is nothing to score. Give representations=[...] or encoders=[...].")
    return listed


def make_predictors(
    representation: Representation,
    frames: Sequence[pd.DataFrame],
    settings: BenchmarkSettings,
    how: str = "none",
) -> Predictors:
    """Represent one study, or training studies and then a test study, on which nothing is fitted.

    `how` is their harmonisation.
    """
    frames = _on_shared_genes(frames)
    if encoder := representation.encoder:
        if representation.kind == "encoder":
            latents = [encode_harmonised(encoder, frame, how) for frame in frames]
            return Predictors(np.array(encoder.latent_names, dtype=str), _sides(latents))
        covered = has_genes(encoder.genes, frames[0].columns)
        if not covered.any():
            raise UserError(f"none of its genes ({examples(frames[0].columns)}) is known to {encoder.name}.")
        frames = [frame.loc[:, covered] for frame in frames]
    values = _sides([harmonise(frame.to_numpy(), how) for frame in frames])
    values = [fill_missing(part, values[0]) for part in values]
    if representation.kind == "gene":
        return Predictors(frames[0].columns.to_numpy(str), values)
    return _reduce(representation.kind, values, settings)


def _sides(parts: list[np.ndarray]) -> list[np.ndarray]:
    return [np.vstack(parts[:-1]), parts[-1]] if len(parts) > 2 else parts


def project(
    kind: str, x: np.ndarray, train: np.ndarray, y: np.ndarray, settings: BenchmarkSettings
) -> Predictors:
    """All rows of `x` along the LOL or CCA directions of the rows `train`, whose labels are `y`."""
    rows, y = x[train], np.unique(y, return_inverse=True)[1]  # a class may be absent from them
    directions = (
        lol_directions(rows, y, settings.lol_components) if kind == "lol" else cca_directions(rows, y)
    )
    return Predictors(_numbered(kind.upper(), len(directions)), [x @ directions.T])


def _reduce(kind: str, values: list[np.ndarray], settings: BenchmarkSettings) -> Predictors:
    mean, spread = values[0].mean(0), values[0].std(0)
    varies = spread > 1e-10
    if not varies.any():
        raise UserError(f"no gene varies between its samples, so {kind} has nothing to fit.")
    # LOL and CCA see only lengths and angles, so unscaled principal components serve as well as the genes.
    scale = spread[varies] if kind == "pca" else 1.0
    values = [(part - mean)[:, varies] / scale for part in values]
    if kind == "cica":
        if varies.sum() < 2:
            raise UserError("c-ICA needs at least 2 genes that vary.")
        ica = ConsensusICA(
            settings.ica_components, settings.ica_runs, settings.ica_standardise, settings.seed, "cpu"
        )
        try:
            ica.fit(values[0])
        except NoCredibleComponent as error:  # its own message names the estimator's settings
            raise UserError(
                f"most of its {settings.ica_runs} c-ICA runs agree on no component, as happens in small or "
                "noisy studies. Try fewer with ica_components."
            ) from error
        return Predictors(ica.get_feature_names_out().astype(str), [ica.transform(part) for part in values])
    axes = spanning_axes(values[0])
    return Predictors(_numbered("PC", len(axes)), [part @ axes.T for part in values])


def _on_shared_genes(frames: Sequence[pd.DataFrame]) -> Sequence[pd.DataFrame]:
    if len(frames) == 1:
        return frames
    genes = frames[0].columns
    for frame in frames[1:]:
        if (genes := genes[has_genes(frame.columns, genes)]).empty:
            raise UserError(
                f"the studies have no gene in common ({examples(frames[0].columns, 3)} against "
                f"{examples(frame.columns, 3)}). Give all the same kind of gene id."
            )
    return [frames[0][genes], *(pd.DataFrame(align_genes(f, genes), f.index, genes) for f in frames[1:])]


def _numbered(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in range(1, count + 1)], dtype=str)
