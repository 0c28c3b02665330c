"""The default autoencoder: PCA with a learned, non-linear correction."""

from typing import Any

from torch import Tensor

from dr_models import checks
from dr_models.compendium.batches import Batch
from dr_models.models.axes import AxesModel, count_axes
from dr_models.models.base import supported_latents
from dr_models.networks.residual import ResidualAutoencoder

_FULL_RATE_INPUTS = 512


class Autoencoder(AxesModel):
    """An autoencoder that starts as PCA and learns a non-linear correction.

    Parameters
    ----------
    n_latent : int
        If the rank of the training rows is lower, half of that rank is used.
    n_axes : int or None
        The principal axes that it works on. None is twice `n_latent`, and at least 512.
    n_hidden : int or None
        The width of each correction. None is `n_axes`.
    input_noise : float
        Added in training, in standard deviations of the weakest latent.
    lr, weight_decay, **training
        See GradientModel, which also takes `optimizer`, `batch_size` and `patience`.
    """

    CLIP = 2.0  # gated layers multiply, so one spike can run away
    network: ResidualAutoencoder

    def __init__(
        self,
        n_latent: int = 1024,
        n_axes: int | None = None,
        n_hidden: int | None = None,
        input_noise: float = 0.25,
        lr: float = 6e-3,
        weight_decay: float = 1.0,
        **training: Any,
    ) -> None:
        super().__init__(lr, weight_decay, **training)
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
        return {"mse": batch.mse(self._reconstruct(noisy))}

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"squared_error": batch.squared_error(self._reconstruct(batch.inputs))}

    def _reconstruct(self, scores: Tensor) -> Tensor:
        return self.network.expand(self.network.encode_scores(scores))
