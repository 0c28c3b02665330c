"""The default autoencoder: PCA with a learned, non-linear correction."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dr_models import checks
from dr_models.compendium.batches import Batch, Batching
from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.axes import AxesModel, count_axes
from dr_models.models.base import supported_latents
from dr_models.models.new_studies import spread_between_studies, with_level_and_contrast
from dr_models.networks.residual import ResidualAutoencoder
from dr_models.numerics.pca import PrincipalAxes

_FULL_RATE_INPUTS = 512
_RANK_A_LATENT = 24
_LATENTS_TO_SPARE_TWO = 32


class Autoencoder(AxesModel):
    """An autoencoder that starts as PCA and learns a non-linear correction.

    Parameters
    ----------
    n_latent : int or None
        None is a power of two from 8 to 1,024, near a 24th of the training samples or genes, whichever
        are fewer. If the rank of the training rows is lower, half of that rank is used.
    n_axes : int or None
        The principal axes that it works on. None is twice `n_latent`, and at least 512.
    n_hidden : int or None
        The width of each correction. None is `n_axes`.
    input_noise : float
        Added in training, in standard deviations of the weakest latent.
    study_shift : float
        Training moves each sample as if it came from another study: by so many standard deviations of
        the studies' means.
    lr, weight_decay, **training
        See GradientModel, which also takes `optimizer`, `batch_size`, `patience` and `compile`.
    """

    CLIP = 2.0  # gated layers multiply, so one spike can run away
    network: ResidualAutoencoder

    def __init__(
        self,
        n_latent: int | None = None,
        n_axes: int | None = None,
        n_hidden: int | None = None,
        input_noise: float = 0.25,
        lr: float = 6e-3,
        weight_decay: float = 1.0,
        study_shift: float = 0.4,
        **training: Any,
    ) -> None:
        super().__init__(lr, weight_decay, **training)
        self.n_latent = None if n_latent is None else checks.whole("model.n_latent", n_latent)
        self.n_axes = None if n_axes is None else checks.whole("model.n_axes", n_axes, n_latent or 1)
        self.n_hidden = None if n_hidden is None else checks.whole("model.n_hidden", n_hidden)
        self.input_noise = checks.number("model.input_noise", input_noise, zero=True)
        self.study_shift = checks.number("model.study_shift", study_shift, zero=True)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        fitting = min(max(2 ** round(math.log2(max(rank, 1) / _RANK_A_LATENT)), 8), 1024, self.n_axes or 1024)
        n_latent = supported_latents(self.n_latent or fitting, rank)
        n_axes = count_axes(self.n_axes, n_latent, rank)
        sizes = {
            "n_genes": n_genes,
            "n_axes": n_axes,
            "n_latent": n_latent,
            "n_hidden": self.n_hidden or n_axes,
        }
        return {"name": "residual", **sizes}

    def start(self, matrix: SplitMatrix) -> None:
        super().start(matrix)
        self.details["spread_between_studies"] = spread_between_studies(matrix, self.network.axes).tolist()

    def choose_axes(self, pca: PrincipalAxes, matrix: SplitMatrix) -> PrincipalAxes:
        if self.network.n_latent < _LATENTS_TO_SPARE_TWO or matrix.studies.max() == 0:
            return pca
        return with_level_and_contrast(pca, matrix.scaler, self.network.n_latent)

    def batching(self, matrix: SplitMatrix, may_hold: Callable[[int], bool]) -> Batching:
        spread = self.details.get("spread_between_studies")  # fine-tuning, and format 1, shift nothing
        is_shifted = spread and self.study_shift
        self._shift_size = (
            self.study_shift * torch.tensor(spread, device=matrix.device) if is_shifted else None
        )
        return super().batching(matrix, may_hold)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A step moves a unit in proportion to its number of inputs, so wide layers take smaller ones."""
        slowed: dict[float, list[Tensor]] = {}
        for weight in self.network.parameters():
            slowed.setdefault(max(weight[0].numel() / _FULL_RATE_INPUTS, 1), []).append(weight)
        return [
            {"params": weights, "lr": self.lr / factor, "weight_decay": self.weight_decay * factor}
            for factor, weights in slowed.items()
        ]

    def noise_width(self) -> int:
        return len(self.network.spreads) * (1 if self._shift_size is None else 2)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        draws, n_axes = self.normal(batch, self.noise_width()), batch.inputs.shape[1]
        noise, shift = draws[:, :n_axes], draws[:, n_axes:]
        noisy = batch.inputs.addcmul(noise, self.network.weakest, value=self.input_noise)
        if self._shift_size is None:
            return {"mse": batch.mse(self._reconstruct(noisy))}
        # The shift belongs to the sample and must come back; the noise must not.
        shifted = self._reconstruct(noisy.addcmul_(shift, self._shift_size))
        return {"mse": batch.mse(shifted.addcmul(shift, self._shift_size, value=-1))}

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"squared_error": batch.row_errors(self._reconstruct(batch.inputs))}

    def _reconstruct(self, scores: Tensor) -> Tensor:
        return self.network.expand(self.network.encode_scores(scores))
