"""Networks that work on principal scores."""

from typing import Any

import torch
from torch import Tensor

from dr_models.networks.base import AffineOutputNetwork


class AxesNetwork(AffineOutputNetwork):
    """Sees genes only through fixed principal axes, so a training step can start from stored scores."""

    axes: Tensor
    spreads: Tensor  # the standard deviation of the training rows along each axis
    # These follow from the spreads; see `scales`.
    typical: Tensor
    input_scales: Tensor
    correction_sizes: Tensor

    def __init__(self, n_genes: int, n_axes: int, n_latent: int) -> None:
        super().__init__()
        self.n_latent = n_latent
        self.register_buffer("axes", torch.empty(n_axes, n_genes))
        self.register_buffer("spreads", torch.empty(n_axes))
        self.register_load_state_dict_post_hook(_derive_scales)

    def set_axes(self, axes: Tensor, spreads: Tensor) -> None:
        self.axes.copy_(axes)
        self.spreads.copy_(spreads)
        _derive_scales(self)

    def scales(self) -> dict[str, Tensor]:
        """Constants that follow from the spreads. They become buffers, so that no step computes them."""
        # The root mean square of the spreads that PCA would keep.
        return {"typical": self.spreads[: self.n_latent].square().mean().sqrt()}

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

    def add_leading(self, corrections: Tensor, leading: Tensor) -> Tensor:
        """Scores on all axes, from corrections to all and values for the first ones."""
        padded = torch.nn.functional.pad(leading, (0, len(self.spreads) - self.n_latent))
        return corrections * self.correction_sizes + padded


def _derive_scales(network: AxesNetwork, *_: Any) -> None:
    for name, tensor in network.scales().items():
        network.register_buffer(name, tensor, persistent=False)
