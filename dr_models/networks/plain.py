"""The ordinary multilayer autoencoder."""

from collections.abc import Sequence

from torch import Tensor, nn

from dr_models.networks.base import AffineOutputNetwork
from dr_models.networks.layers import hidden_layers, mlp


class PlainNetwork(AffineOutputNetwork):
    """The decoder mirrors the encoder; the latent and output layers are linear."""

    def __init__(self, n_genes: int, n_latent: int, hidden: Sequence[int], activation: str = "gelu") -> None:
        super().__init__()
        self.n_latent = n_latent
        widths = [n_latent, *reversed(hidden)]
        self.encoder = mlp([n_genes, *hidden, n_latent], activation)
        self.decoder = hidden_layers(widths, activation)
        self.output = nn.Linear(widths[-1], n_genes)

    def encode(self, genes: Tensor) -> Tensor:
        return self.encoder(genes)

    def expand(self, latents: Tensor) -> Tensor:
        return self.decoder(latents)

    def read_out(self, features: Tensor) -> Tensor:
        return self.output(features)
