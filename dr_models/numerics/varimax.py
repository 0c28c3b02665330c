"""Turning axes so that each has few large loadings."""

import torch
from torch import Tensor

from dr_models.numerics.pca import upright


def varimax(axes: Tensor, n_steps: int = 20) -> Tensor:
    """Orthonormal rows with the span of the orthonormal `axes`; each one's largest loading is positive.

    For such rows Kaiser's criterion is the sum of the loadings' fourth powers, and no step lowers it.
    """
    rotated = axes
    for _ in range(n_steps):
        left, _, right = torch.linalg.svd(rotated**3 @ axes.T)
        rotated = left @ right @ axes
    return upright(rotated)
