"""Networks that work on principal scores."""

import torch
from torch import Tensor

from dr_models.networks.base import AffineOutputNetwork


class AxesNetwork(AffineOutputNetwork):
    """Sees genes only through fixed principal axes, so a training step can start from stored scores."""

    axes: Tensor
    spreads: Tensor  # the standard deviation of the training rows along each axis

    def __init__(self, n_genes: int, n_axes: int, n_latent: int) -> None:
        super().__init__()
        self.n_latent = n_latent
        self.register_buffer("axes", torch.empty(n_axes, n_genes))
        self.register_buffer("spreads", torch.empty(n_axes))

    def encode_scores(self, scores: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, genes: Tensor) -> Tensor:
        return self.encode_scores(genes @ self.axes.T)

    def read_out(self, features: Tensor) -> Tensor:
        return features @ self.axes

    @property
    def weakest(self) -> Tensor:
        """The spread of the last axis that PCA would keep: the size of what is left to learn."""
        return self.spreads[self.n_latent - 1]

    @property
    def typical(self) -> Tensor:
        """The root mean square of the spreads that PCA would keep."""
        return self.spreads[: self.n_latent].square().mean().sqrt()

    def add_leading(self, corrections: Tensor, leading: Tensor) -> Tensor:
        """Scores on all axes, from corrections to all and values for the first ones."""
        return corrections + torch.nn.functional.pad(leading, (0, len(self.spreads) - self.n_latent))
