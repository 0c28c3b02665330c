"""What training, evaluation and frozen encoders expect of a network."""

from torch import Tensor, nn


class Network(nn.Module):
    """A torch module that maps standardised genes to latents and back. Define `encode` and `decode`.

    Its constructor takes `n_genes`, `n_latent` and any other plain values. See `register_network`.
    """

    n_latent: int

    def encode(self, genes: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, latents: Tensor) -> Tensor:
        raise NotImplementedError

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
