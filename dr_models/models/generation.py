"""A quick look, at each validation, at how real the generated profiles are."""

import math

import numpy as np
import torch
from torch import Tensor

from dr_models.compendium.complete import complete_block
from dr_models.compendium.matrix import SplitMatrix
from dr_models.networks.variational import VariationalAutoencoder, VariationalOnGenes
from dr_models.numerics.correlation import differences, factor_strips

_ROWS, _GENES, _GENERATED = 1024, 384, 2048


class GenerationProbe:
    """Some measured validation values, and fixed draws from the prior to compare with them."""

    def __init__(self, matrix: SplitMatrix, network: VariationalAutoencoder) -> None:
        rng = np.random.default_rng(0)
        (rows,), genes = complete_block(matrix, [matrix.validation_rows()], representative=True)
        self.is_usable = len(rows) >= 3
        values = matrix.rows(rng.permutation(rows)[:_ROWS])[0]
        self._genes = matrix.on_device(rng.permutation(genes)[:_GENES])
        self._real, self._inputs = values[:, self._genes], network.to(matrix.device).project(values)
        self._latents, self._noise = (
            matrix.on_device(rng.standard_normal((_GENERATED, width), np.float32))
            for width in (network.n_latent, len(self._genes))
        )
        if isinstance(network, VariationalOnGenes):
            self._training = matrix.rows(rng.permutation(matrix.training.indices)[:_ROWS])[0]

    def update_noise(self, network: VariationalAutoencoder) -> None:
        """A network with no PCA to tell its genes' unexplained variance has it measured as it learns."""
        if isinstance(network, VariationalOnGenes):
            network.measure_noise(self._training, self._latents[: len(self._training)])

    def measure(self, network: VariationalAutoencoder) -> dict[str, float]:
        generated = network.decode_genes(self._latents, self._genes)
        # Each generated profile should lie near a real one, and each real one near a generated one.
        distances = torch.cdist(generated, self._real).square() / len(self._genes)
        return {
            "generated_distance": float(distances.amin(0).mean() + distances.amin(1).mean()) / 2,
            "generated_r_difference_95": self._r_difference(
                generated + self._noise * network.gene_noise[self._genes]
            ),
            "r_difference_95": self._r_difference(
                network.decode_genes(network.infer(self._inputs)[0], self._genes)
            ),
        }

    def _r_difference(self, profiles: Tensor) -> float:
        if not profiles.square().sum().isfinite():
            return math.nan
        ours, real = (factor_strips(rows - rows.mean(0)) for rows in (profiles, self._real))
        return differences(ours, real).quantile(0.95)
