"""The figures of the paper's Table 1, for a network and for the PCA of its size."""

import logging
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dr_models.dataset.complete import complete_block
from dr_models.dataset.matrix import Matrix
from dr_models.dataset.splits import Part
from dr_models.evaluation.reconstruction import (
    Reconstruction,
    count_active_units,
    covariance_factor,
    reconstruct,
)
from dr_models.networks.base import Network
from dr_models.networks.linear import Orthogonal
from dr_models.networks.variational import VariationalAutoencoder, kl_divergence
from dr_models.numerics.correlation import Differences, differences, factor_strips, streamed_strips

log = logging.getLogger(__name__)

HELD_OUT = {"validation": Part.VALIDATION, "test": Part.TEST}
_LEAST_GENERATED = 5000  # so that sampling adds little to the generated profiles' figures


@dataclass
class Scores:
    """One network's results on one part of the data."""

    reconstruction: Reconstruction
    metrics: dict[str, Any]
    differences: dict[str, Differences] = field(default_factory=dict)  # by the name of their metric


@dataclass(frozen=True)
class Evaluation:
    model: dict[str, Scores]  # by part
    pca: dict[str, Scores]
    pca_size: int
    left_out: dict[str, dict[str, list[str]]]  # of R-difference95th, by part and reason


@torch.no_grad()
def evaluate_network(network: Network, matrix: Matrix, seed: int) -> Evaluation:
    pca = network if isinstance(network, Orthogonal) else _pca(matrix, network.n_latent)
    everyone = [matrix.indices(part) for part in (Part.TRAINING, *HELD_OUT.values())]
    (training, *complete), genes = complete_block(matrix, everyone)
    correlate = partial(_correlations, matrix, genes=genes)
    of_training = cache(partial(correlate, training))
    evaluation = Evaluation({}, {}, pca.n_latent, {})
    for name, rows, whole in zip(HELD_OUT, everyone[1:], complete, strict=True):
        log.info("Scoring the %d %s samples.", len(rows), name)
        real, varies = correlate(whole)
        is_usable = len(whole) >= 3 and int(varies.sum()) >= 2

        def floor() -> dict[str, np.ndarray]:
            strips, varies_in_training = of_training()
            return {"counts": differences(strips, real, varies & varies_in_training).counts}

        for scores, candidate in ((evaluation.model, network), (evaluation.pca, pca)):
            if name in evaluation.model and candidate is network:
                scores[name] = evaluation.model[name]
                continue
            scores[name], latents = _score(candidate, matrix, rows, np.isin(rows, whole), seed)
            for metric, decoded in latents.items() if is_usable else ():
                factor = covariance_factor(candidate, decoded)[:, genes]
                scores[name].differences[metric] = differences(
                    factor_strips(factor, overwrite=True), real, varies
                )
            if is_usable and len(training) >= 3:
                counts = matrix.cache.arrays(f"floor-{name}", matrix.key, floor)["counts"]
                scores[name].differences["r_difference_95_floor"] = Differences(counts)
            scores[name].metrics |= {
                key: found.quantile(0.95) for key, found in scores[name].differences.items()
            }
        evaluation.left_out[name] = _left_out(matrix, np.setdiff1d(rows, whole), genes, varies)
    return evaluation


def _pca(matrix: Matrix, n_latent: int) -> Orthogonal:
    axes = matrix.principal_axes(n_latent).axes
    network = Orthogonal(axes.shape[1], len(axes))
    network.axes = axes
    return network


def _correlations(matrix: Matrix, rows: np.ndarray, genes: np.ndarray) -> tuple[list[Tensor], Tensor]:
    if len(rows) < 3 or len(genes) < 2:
        return [], torch.zeros(len(genes), dtype=torch.bool)
    columns = slice(None) if len(genes) == len(matrix.genes) else matrix.on_device(genes)
    return streamed_strips(lambda: (matrix.rows(block)[0][:, columns] for block in matrix.blocks(rows)))


def _score(
    network: Network, matrix: Matrix, rows: np.ndarray, is_whole: np.ndarray, seed: int
) -> tuple[Scores, dict[str, Tensor]]:
    """Everything but correlations, and the latents to decode for each figure about those."""
    found = reconstruct(network, matrix, rows)
    metrics: dict[str, Any] = {"mse": found.mse, "mse_log2": found.mse_log2}
    latents = {"r_difference_95": found.latents[matrix.on_device(is_whole)]}
    if isinstance(network, VariationalAutoencoder):
        shape = max(len(rows), _LEAST_GENERATED), network.n_latent
        drawn = matrix.on_device(np.random.default_rng(seed).standard_normal(shape, np.float32))
        generated_kl = float(kl_divergence(*network.infer(network.expand(drawn))).mean())
        metrics |= {
            "kl": found.kl,
            "active_units": count_active_units(found.latents),
            "generated_kl": generated_kl,
        }
        latents["generated_r_difference_95"] = drawn
    return Scores(found, metrics | dict.fromkeys([*latents, "r_difference_95_floor"])), latents


def _left_out(matrix: Matrix, rows: np.ndarray, genes: np.ndarray, varies: Tensor) -> dict[str, list[str]]:
    names = np.array(matrix.genes, dtype=object)
    return {
        "filled_samples": matrix.survey.compendium.samples["sample"].iloc[rows].tolist(),
        "filled_genes": np.delete(names, genes).tolist(),
        "constant_genes": names[genes[~varies.cpu().numpy()]].tolist() if varies.any() else [],
    }
