"""The figures of the paper's Table 1, for a network and for the PCA of its size."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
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

HELD_OUT = {"validation": Part.VALIDATION, "test": Part.TEST}
_N_GENERATED = 10_000  # so that sampling adds little to the generated profiles' figures
_N_ENCODED_AGAIN = 1000
_ACTIVE_VARIANCE = 0.01  # of a unit's mean over samples, as in Burda et al. 2016


@dataclass(frozen=True)
class Scores:
    """One network's results on one part of the data."""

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
    left_out: dict[str, dict[str, list[str]]]  # of R-difference95th, by part and reason


@torch.no_grad()
def evaluate_network(network: Network, matrix: SplitMatrix, seed: int) -> Evaluation:
    pca = network if isinstance(network, Orthogonal) else _pca(matrix, network.n_latent)
    is_generative = isinstance(network, VariationalAutoencoder)
    complete = PartCorrelations.by_part(matrix)
    representative = PartCorrelations.by_part(matrix, representative=True) if is_generative else {}
    evaluation = Evaluation({}, {}, pca.n_latent, {})
    for name, part in HELD_OUT.items():
        rows, real = matrix.indices(part), complete.pop(part)  # each is large
        log.info("Scoring the %d %s samples.", len(rows), name)
        floor = real.against(complete[Part.TRAINING])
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
    scores = Scores(found, metrics, {})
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
