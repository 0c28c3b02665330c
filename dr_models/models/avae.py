"""The adversarial variational autoencoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from dr_models import checks
from dr_models.compendium.batches import Batch
from dr_models.compendium.splits import Part
from dr_models.models.base import Job, supported_latents
from dr_models.models.generation import GenerationProbe
from dr_models.models.gradient import AxesModel, count_axes
from dr_models.networks.variational import VariationalAutoencoder, kl_divergence

# The score's own weights. They do not follow the settings, so no trial gains by turning a loss off.
_SCORE_KL, _SCORE_EXCESS = 0.01, 5.0


class AdversarialModel(AxesModel):
    network: VariationalAutoencoder

    def __init__(
        self,
        n_latent: int,
        n_axes: int | None,
        hidden: list[int],
        kl_weight: float,
        adversarial_weight: float,
        discriminator_weight: float,
        **training: Any,
    ) -> None:
        super().__init__(**training)
        self.save_hyperparameters(logger=False)
        self.n_latent = checks.whole("model.n_latent", n_latent)
        self.n_axes = None if n_axes is None else checks.whole("model.n_axes", n_axes, n_latent)
        self.hidden = checks.widths("model.hidden", hidden or None)
        weights = {"kl": kl_weight, "adversarial": adversarial_weight, "discriminator": discriminator_weight}
        self.weights = {
            name: checks.number(f"model.{name}_weight", w, zero=True) for name, w in weights.items()
        }

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        n_latent = supported_latents(self.n_latent, rank)
        n_axes = count_axes(self.n_axes, n_latent, rank)
        return {
            "name": "variational",
            "n_genes": n_genes,
            "n_axes": n_axes,
            "n_latent": n_latent,
            "hidden": self.hidden,
        }

    def start(self, job: Job) -> None:
        super().start(job)
        noise_variance = self.weights["kl"] * len(job.matrix.genes) / (2 * self.network.n_latent)
        rows = job.matrix.rows(job.matrix.some_training_rows())[0].cpu()
        self.network.start_as_ppca(max(noise_variance, 1e-6), rows)

    def attach(self, job: Job) -> None:
        super().attach(job)
        self._probe = GenerationProbe(job.matrix, self.network)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each loss is cut off from the weights that it must not change, so one backward pass serves all."""
        network = self.network
        features = network.trunk(network.trunk_inputs(batch.inputs))
        means, log_variances = network.posterior(batch.inputs, features)
        noise, from_prior = self.normal(batch, 2 * network.n_latent).chunk(2, dim=1)
        latents = means.addcmul(noise, (log_variances / 2).exp())

        fakes = network.trunk_inputs(network.expand(torch.cat([latents.detach(), from_prior])))
        discriminator = nn.Sequential(network.trunk, network.discriminator_head)
        frozen = {name: weight.detach() for name, weight in discriminator.named_parameters()}
        fooled = softplus(-functional_call(discriminator, frozen, fakes)).sum() / 2
        misjudged = (
            softplus(-network.discriminator_head(features)).sum()
            + softplus(discriminator(fakes.detach())).sum() / 2
        )
        return {
            "mse": batch.squared_error(network.expand(latents)) / batch.n_values,
            "kl": kl_divergence(means, log_variances).sum() / batch.n_rows,
            "adversarial": fooled / batch.n_rows,
            "discriminator": misjudged / batch.n_rows,
        }

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        total = losses["mse"] + sum(weight * losses[name] for name, weight in self.weights.items())
        return super().objective({"mse": total})

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        means, log_variances = self.network.infer(batch.inputs)
        return {
            "mse": batch.squared_error(self.network.expand(means)),
            "kl": kl_divergence(means, log_variances).sum(),
        }

    def validation_scores(self, sums: dict[str, float]) -> dict[str, float]:
        scores = super().validation_scores(sums)
        scores["kl"] = sums["kl"] / len(self.job.matrix.indices(Part.VALIDATION))
        scores["score"] += _SCORE_KL * scores["kl"]
        if not self._probe.is_usable:
            return scores
        scores |= self._probe.measure(self.network)
        excess = scores["generated_r_difference_95"] - scores["r_difference_95"]
        scores["score"] += scores["generated_distance"] + _SCORE_EXCESS * max(excess, 0)
        return scores
