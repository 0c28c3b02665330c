"""A linear encoder whose latents may overlap."""

import torch
from torch import Tensor

from dr_models.networks.base import AffineOutputNetwork


class Programs(AffineOutputNetwork):
    """Scores on gene programs. In format 1, `n_axes` principal axes come first."""

    filters: Tensor
    inverse: Tensor

    def __init__(self, n_genes: int, n_latent: int, n_axes: int) -> None:
        super().__init__()
        self.n_latent = n_latent
        self.register_buffer("filters", torch.empty(n_latent, n_genes))
        self.register_buffer("inverse", torch.empty(n_latent, n_genes))

    def set_programs(self, filters: Tensor, patterns: Tensor) -> None:
        """A program's `pattern` is how the genes move with it, and its filter how they are weighed."""
        filters, patterns = torch.nn.functional.normalize(filters.cpu().double()), patterns.cpu().double()
        self.filters.copy_(filters)
        self.inverse.copy_(torch.linalg.pinv(patterns @ filters.T) @ patterns)

    def encode(self, genes: Tensor) -> Tensor:
        return genes @ self.filters.T

    def read_out(self, features: Tensor) -> Tensor:
        return features @ self.inverse
