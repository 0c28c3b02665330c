"""The default autoencoder: PCA with a learned, non-linear correction."""

from typing import Any

from torch import Tensor

from dr_models import checks
from dr_models.compendium.batches import Batch
from dr_models.models.base import supported_latents
from dr_models.models.gradient import AxesModel, count_axes

_FULL_RATE_INPUTS = 512


class Autoencoder(AxesModel):
    CLIP = 2.0  # gated layers multiply, so one spike can run away

    def __init__(
        self, n_latent: int, n_axes: int | None, n_hidden: int | None, input_noise: float, **training: Any
    ) -> None:
        super().__init__(**training)
        self.save_hyperparameters(logger=False)
        self.n_latent = checks.whole("model.n_latent", n_latent)
        self.n_axes = None if n_axes is None else checks.whole("model.n_axes", n_axes, n_latent)
        self.n_hidden = None if n_hidden is None else checks.whole("model.n_hidden", n_hidden)
        self.input_noise = checks.number("model.input_noise", input_noise, zero=True)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        n_latent = supported_latents(self.n_latent, rank)
        n_axes = count_axes(self.n_axes, n_latent, rank)
        sizes = {
            "n_genes": n_genes,
            "n_axes": n_axes,
            "n_latent": n_latent,
            "n_hidden": self.n_hidden or n_axes,
        }
        return {"name": "residual", **sizes}

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A step moves a unit in proportion to its number of inputs, so wide layers take smaller ones."""
        slowed: dict[float, list[Tensor]] = {}
        for weight in self.network.parameters():
            slowed.setdefault(max(weight[0].numel() / _FULL_RATE_INPUTS, 1), []).append(weight)
        return [
            {"params": weights, "lr": self.lr / factor, "weight_decay": self.weight_decay * factor}
            for factor, weights in slowed.items()
        ]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        noise = self.normal(batch, batch.inputs.shape[1])
        noisy = batch.inputs.addcmul(noise, self.network.weakest, value=self.input_noise)
        return {"mse": batch.squared_error(self._reconstruct(noisy)) / batch.n_values}

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"mse": batch.squared_error(self._reconstruct(batch.inputs))}

    def _reconstruct(self, scores: Tensor) -> Tensor:
        return self.network.expand(self.network.encode_scores(scores))
