"""The encoders that are one matrix each way. Once exported, they run as encoder/linear.py has them."""

import torch
from torch import Tensor

from dr_models.networks.base import AffineOutputNetwork


class Orthogonal(AffineOutputNetwork):
    """Projects on orthonormal axes, as PCA does."""

    axes: Tensor

    def __init__(self, n_genes: int, n_latent: int) -> None:
        super().__init__()
        self.n_latent = n_latent
        self.register_buffer("axes", torch.empty(n_latent, n_genes))

    def encode(self, genes: Tensor) -> Tensor:
        return genes @ self.axes.T

    def read_out(self, features: Tensor) -> Tensor:
        return features @ self.axes


class Mixture(AffineOutputNetwork):
    """Least-squares activities of centred components, and last the sample's mean, which they lack."""

    components: Tensor
    unmixing: Tensor
    gene_weights: Tensor  # undo the scaling, where the components were found on genes that were only centred

    def __init__(self, n_genes: int, n_latent: int) -> None:
        super().__init__()
        self.n_latent = n_latent
        self.register_buffer("components", torch.empty(n_latent - 1, n_genes))
        self.register_buffer("unmixing", torch.empty(n_latent - 1, n_genes))
        self.register_buffer("gene_weights", torch.ones(n_genes))

    def encode(self, genes: Tensor) -> Tensor:
        genes = genes * self.gene_weights
        mean = genes.mean(1, keepdim=True)
        return torch.cat([(genes - mean) @ self.unmixing.T, mean], dim=1)

    def read_out(self, features: Tensor) -> Tensor:
        return (features[:, :-1] @ self.components + features[:, -1:]) / self.gene_weights
