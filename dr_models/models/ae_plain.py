"""The ordinary multilayer autoencoder, trained on the genes from random weights."""

from typing import Any

from torch import Tensor

from dr_models import checks
from dr_models.compendium.batches import Batch
from dr_models.models.base import Job, supported_latents
from dr_models.models.gradient import GradientModel
from dr_models.networks.layers import ACTIVATIONS


class PlainModel(GradientModel):
    NEEDS_PCA = False

    def __init__(self, n_latent: int, hidden: list[int] | None, activation: str, **training: Any) -> None:
        super().__init__(**training)
        self.save_hyperparameters(logger=False)
        self.n_latent = checks.whole("model.n_latent", n_latent)
        self.hidden = None if hidden is None else checks.widths("model.hidden", hidden)
        self.activation = checks.choice("model.activation", activation, ACTIVATIONS)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        n_latent = supported_latents(self.n_latent, rank)
        hidden = [max(512, n_latent)] if self.hidden is None else self.hidden
        return {
            "name": "plain",
            "n_genes": n_genes,
            "n_latent": n_latent,
            "hidden": hidden,
            "activation": self.activation,
        }

    def start(self, job: Job) -> None:
        n_rows, n_genes = job.matrix.training.shape
        self.build(self.plan(n_genes, min(n_rows - 1, n_genes)))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"mse": batch.squared_error(self.network(batch.inputs)) / batch.n_values}
