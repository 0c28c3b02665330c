"""The figures of the paper's Table 1, for a network and for the PCA of its size."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.evaluation.correlations import PartCorrelations
from dr_models.evaluation.reconstruction import Reconstruction, reconstruct
from dr_models.networks.base import Network
from dr_models.networks.linear import Orthogonal
from dr_models.networks.variational import VariationalAutoencoder, kl_divergence
from dr_models.numerics.correlation import Differences

log = logging.getLogger(__name__)

_HELD_OUT = {"validation": Part.VALIDATION, "test": Part.TEST, "known_studies": Part.KNOWN_STUDIES}
_FINAL_FIT = {"training_samples": Part.TRAINING}
_N_GENERATED = 10_000  # so that sampling adds little to the generated profiles' figures
_N_ENCODED_AGAIN = 1000
_N_MAPPED = 2000
_ACTIVE_VARIANCE = 0.01  # of a unit's mean over samples, as in Burda et al. 2016


@dataclass(frozen=True)
class Scores:
    """One network's results on one part of the data."""

    rows: np.ndarray
    reconstruction: Reconstruction
    metrics: dict[str, Any]
    differences: dict[str, Differences | None]  # by the name of their metric

    def add(self, name: str, differences: Differences | None) -> None:
        self.differences[name] = differences
        self.metrics[name] = differences.quantile(0.95) if differences else None


@dataclass(frozen=True)
class Evaluation:
    model: dict[str, Scores]  # by part
    pca: dict[str, Scores]
    pca_size: int
    mapped: tuple[np.ndarray, torch.Tensor]  # rows from all parts, and their latents
    left_out: dict[str, dict[str, list[str]]]  # of R-difference95th, by part and reason

    @property
    def main_part(self) -> str:
        """The part that headlines and figures show."""
        return "test" if "test" in self.model else next(iter(self.model))

    def by_study(self, matrix: SplitMatrix) -> pd.DataFrame:
        """The MSE of the network and of PCA, for each study of each part."""
        studies, tables = matrix.survey.compendium.samples["study"].to_numpy(), []
        for part, scores in self.model.items():
            counts = matrix.n_measured[scores.rows]
            sums = {
                "n_samples": 1,
                "n_values": counts,
                "mse": scores.reconstruction.sample_errors * counts,
                "mse_of_pca": self.pca[part].reconstruction.sample_errors * counts,
            }
            tables.append(pd.DataFrame(sums).groupby(studies[scores.rows]).sum())
        table = pd.concat(tables, keys=self.model, names=["part", "study"]).query("n_values > 0")
        n_values = table.pop("n_values")
        return table.assign(
            mse=table["mse"] / n_values, mse_of_pca=table["mse_of_pca"] / n_values
        ).reset_index()


@torch.no_grad()
def evaluate_network(network: Network, matrix: SplitMatrix, seed: int) -> Evaluation:
    pca = network if isinstance(network, Orthogonal) else _pca(matrix, network.n_latent)
    is_generative = isinstance(network, VariationalAutoencoder)
    complete = PartCorrelations.by_part(matrix)
    representative = PartCorrelations.by_part(matrix, representative=True) if is_generative else {}
    some = np.flatnonzero(matrix.parts != Part.EXCLUDED)
    some = some[:: -(-len(some) // _N_MAPPED)]
    latents = torch.cat([network.encode(matrix.rows(block)[0]) for block in matrix.blocks(some)])
    evaluation = Evaluation({}, {}, pca.n_latent, (some, latents), {})
    held_out = {name: part for name, part in _HELD_OUT.items() if part in complete}
    for name, part in (held_out or _FINAL_FIT).items():
        rows, real = matrix.indices(part), complete.pop(part)  # each is large
        log.info("Scoring %d samples: %s.", len(rows), name.replace("_", " "))
        floor = real.against(complete[Part.TRAINING]) if held_out else None
        evaluation.model[name] = scores = _score(network, matrix, rows, real, floor)
        evaluation.pca[name] = scores if pca is network else _score(pca, matrix, rows, real, floor)
        evaluation.left_out[name] = real.left_out()
        if isinstance(network, VariationalAutoencoder):
            # Generated profiles stand for all samples, not only for those that needed no filling.
            real = real if real.is_complete.all() else representative.pop(part)
            _score_generated(network, scores, real, seed)
            evaluation.left_out[f"generated against {name}"] = real.left_out()
    return evaluation


def _pca(matrix: SplitMatrix, n_latent: int) -> Orthogonal:
    axes = matrix.principal_axes(n_latent).axes
    network = Orthogonal(axes.shape[1], len(axes))
    network.axes = axes
    return network


def _score(
    network: Network,
    matrix: SplitMatrix,
    rows: np.ndarray,
    real: PartCorrelations,
    floor: Differences | None,
) -> Scores:
    found = reconstruct(network, matrix, rows)
    metrics: dict[str, Any] = {"mse": found.mse, "mse_log2": found.mse_log2}
    if found.kl is not None:
        metrics |= {"kl": found.kl, "active_units": int((found.latents.var(0) > _ACTIVE_VARIANCE).sum())}
    scores = Scores(rows, found, metrics, {})
    scores.add(
        "r_difference_95", real.against_decoded(network, found.latents[matrix.on_device(real.is_complete)])
    )
    scores.add("r_difference_95_floor", floor)
    return scores


def _score_generated(
    network: VariationalAutoencoder, scores: Scores, real: PartCorrelations, seed: int
) -> None:
    rng = np.random.default_rng(seed)
    latents = torch.from_numpy(rng.standard_normal((_N_GENERATED, network.n_latent))).to(network.gene_noise)
    scores.add("generated_r_difference_95", real.against_decoded(network, latents, network.gene_noise))
    generated = network.project(network.generate(_N_ENCODED_AGAIN, rng))
    scores.metrics["generated_kl"] = float(kl_divergence(*network.infer(generated)).mean())
