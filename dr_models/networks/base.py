"""What training, evaluation and frozen encoders expect of a network."""

from torch import Tensor, nn


class Network(nn.Module):
    """Maps standardised genes to latents and back.

    Decoding has two steps, because the second is affine: correlations between reconstructed genes
    then follow from the few features, at a fraction of the cost.
    """

    n_latent: int

    def latent_names(self) -> list[str]:
        return [f"latent{number + 1}" for number in range(self.n_latent)]

    def encode(self, genes: Tensor) -> Tensor:
        raise NotImplementedError

    def expand(self, latents: Tensor) -> Tensor:
        """The features that `read_out` takes."""
        return latents

    def read_out(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, latents: Tensor) -> Tensor:
        return self.read_out(self.expand(latents))

    def forward(self, genes: Tensor) -> Tensor:
        return self.decode(self.encode(genes))
