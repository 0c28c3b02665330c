"""What training, evaluation and frozen encoders expect of a network."""

from typing import TYPE_CHECKING

from torch import Tensor, nn


class Network(nn.Module):
    """A torch module that maps standardised genes to latents and back.

    Give it `encode` and `decode`, as methods or submodules. Its constructor takes `n_latent` and any other
    plain values. See `register_network`.
    """

    n_latent: int

    if TYPE_CHECKING:  # at run time these would hide submodules of the same names

        def encode(self, genes: Tensor) -> Tensor: ...

        def decode(self, latents: Tensor) -> Tensor: ...

    def forward(self, genes: Tensor) -> Tensor:
        return self.decode(self.encode(genes))

    def latent_names(self) -> list[str]:
        return [f"latent{number + 1}" for number in range(self.n_latent)]

    def expand(self, latents: Tensor) -> Tensor:
        """Decoding up to its last affine step, if it has one."""
        return self.decode(latents)

    def read_out(self, features: Tensor) -> Tensor:
        """That affine step."""
        return features


class AffineOutputNetwork(Network):
    """A network whose genes are an affine map of few features. Their correlations then cost far less."""

    def expand(self, latents: Tensor) -> Tensor:
        return latents

    def decode(self, latents: Tensor) -> Tensor:
        return self.read_out(self.expand(latents))
