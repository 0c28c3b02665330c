"""The adversarial variational autoencoder."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dr_models import checks
from dr_models.compendium.batches import Batch, Batching
from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.axes import AxesModel, count_axes
from dr_models.models.base import supported_latents
from dr_models.models.generation import GenerationProbe
from dr_models.models.gradient import GradientModel
from dr_models.networks.variational import VariationalAutoencoder, VariationalOnAxes, kl_divergence

# The score's own weights. They do not follow the settings, so no trial gains by turning a loss off.
_SCORE_KL, _SCORE_EXCESS = 0.01, 5.0


class AdversarialVAE(AxesModel):
    """A variational autoencoder with a discriminator on its encoder's trunk. It can generate profiles.

    Parameters
    ----------
    n_latent : int
        If the rank of the training rows is lower, half of that rank is used.
    n_axes : int or None
        The principal axes that it works on. None is twice `n_latent`, and at least 512.
    hidden : list of int
        The trunk's layer sizes, which the decoder mirrors.
    on_genes : bool
        Work on the genes themselves, from random weights, as in the paper.
    kl_weight, adversarial_weight, discriminator_weight : float
        Of these losses, where the MSE has weight 1.
    lr, weight_decay, patience, **training
        See GradientModel, which also takes `optimizer`, `batch_size` and `compile`.
    """

    network: VariationalAutoencoder

    def __init__(
        self,
        n_latent: int = 128,
        n_axes: int | None = None,
        hidden: Sequence[int] = (1024,),
        on_genes: bool = False,
        kl_weight: float = 0.01,
        adversarial_weight: float = 0.0003,
        discriminator_weight: float = 0.02,
        lr: float = 2e-3,
        weight_decay: float = 0.1,
        patience: int | None = 30,
        **training: Any,
    ) -> None:
        super().__init__(lr, weight_decay, patience=patience, **training)
        self.starts_from_pca = not checks.choice("model.on_genes", on_genes, (True, False))
        self.n_latent = checks.whole("model.n_latent", n_latent)
        self.n_axes = None if n_axes is None else checks.whole("model.n_axes", n_axes, n_latent)
        self.hidden = checks.widths("model.hidden", hidden or None)
        weights = {"kl": kl_weight, "adversarial": adversarial_weight, "discriminator": discriminator_weight}
        self.weights = {
            name: checks.number(f"model.{name}_weight", w, zero=True) for name, w in weights.items()
        }

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        n_latent = supported_latents(self.n_latent, rank)
        sizes = {"n_genes": n_genes, "n_latent": n_latent, "hidden": self.hidden}
        if not self.starts_from_pca:
            return {"name": "variational_on_genes", **sizes}
        return {"name": "variational", "n_axes": count_axes(self.n_axes, n_latent, rank), **sizes}

    def start(self, matrix: SplitMatrix) -> None:
        (AxesModel if self.starts_from_pca else GradientModel).start(self, matrix)
        if isinstance(self.network, VariationalOnAxes):
            noise_variance = self.weights["kl"] * len(matrix.genes) / (2 * self.network.n_latent)
            rows = matrix.rows(matrix.some_training_rows())[0].cpu()
            self.network.start_as_ppca(max(noise_variance, 1e-6), rows)

    def batching(self, matrix: SplitMatrix, may_hold: Callable[[int], bool]) -> Batching:
        self._probe = GenerationProbe(matrix, self.network)
        return super().batching(matrix, may_hold)

    def noise_width(self) -> int:
        return 2 * self.network.n_latent

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each loss is cut off from the weights that it must not change, so one backward pass serves all."""
        network, n_rows = self.network, batch.n_rows
        features = network.trunk(network.trunk_inputs(batch.inputs))
        means, log_variances = network.posterior(batch.inputs, features)
        noise, from_prior = self.normal(batch, self.noise_width()).chunk(2, dim=1)
        latents = means.addcmul(noise, (log_variances / 2).exp())

        decoded = network.decode_inputs(torch.cat([latents, latents.detach(), from_prior]))
        reconstructed, fakes = decoded.split([len(latents), 2 * len(latents)])
        fakes = network.trunk_inputs(fakes)
        # With beta=-1, softplus is the logarithm of the sigmoid.
        passed = softplus(network.judge(fakes, learns=False), beta=-1).sum()
        recognised = softplus(network.discriminator_head(features), beta=-1).sum()
        missed = softplus(network.judge(fakes.detach(), learns=True)).sum()
        return {
            "mse": batch.mse(reconstructed),
            "kl": kl_divergence(means, log_variances).sum() / n_rows,
            "adversarial": passed / (-2 * n_rows),
            "discriminator": missed.add(recognised, alpha=-2) / (2 * n_rows),
        }

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        total = losses["mse"]
        for name, weight in self.weights.items():
            total = total.add(losses[name], alpha=weight)
        return super().objective({"mse": total})

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        means, log_variances = self.network.infer(batch.inputs)
        return {
            "squared_error": batch.row_errors(self.network.decode_inputs(means)),
            "kl": kl_divergence(means, log_variances).sum(),
        }

    def validation_scores(self, sums: dict[str, float]) -> dict[str, float]:
        scores = super().validation_scores(sums)
        scores["kl"] = sums["kl"] / sums["n_rows"]
        scores["score"] += _SCORE_KL * scores["kl"]
        self._probe.update_noise(self.network)
        if not self._probe.is_usable:
            return scores
        scores |= self._probe.measure(self.network)
        scores["score"] += scores["generated_distance"]
        # From random weights reconstructions improve first, and this would count that against them.
        if self.starts_from_pca:
            excess = scores["generated_r_difference_95"] - scores["r_difference_95"]
            scores["score"] += _SCORE_EXCESS * max(excess, 0)
        return scores
