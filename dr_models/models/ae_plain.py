"""The ordinary multilayer autoencoder, trained on the genes from random weights."""

from typing import Any

from dr_models import checks
from dr_models.models.base import supported_latents
from dr_models.models.gradient import GradientModel
from dr_models.networks.layers import ACTIVATIONS


class PlainAutoencoder(GradientModel):
    """The ordinary multilayer autoencoder, trained on the genes from random weights.

    Parameters
    ----------
    n_latent : int
        If the rank of the training rows is lower, half of that rank is used.
    hidden : list of int or None
        The encoder's layer sizes, which the decoder mirrors. None is one of 512, or of `n_latent` if more.
    activation : {"gelu", "relu", "leaky_relu", "silu", "tanh"}
        Of the hidden layers.
    **training
        See GradientModel: `lr`, `weight_decay`, `optimizer`, `batch_size`, `patience` and `compile`.
    """

    def __init__(
        self, n_latent: int = 1024, hidden: list[int] | None = None, activation: str = "gelu", **training: Any
    ) -> None:
        super().__init__(**training)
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
