"""Turning and orthogonalising stacks of square matrices (runs x size x size) with matrix products alone.

Products batch well and run near a device's peak speed, which LU and eigendecompositions do not.
"""

import torch
from torch import Tensor

LONGEST_TURN = 0.6  # radians that a row may turn in one step
_WIDEST_ANGLE = 1.6  # radians in any plane; beyond it, `tidied` might not undo what `turned` distorts
# Each factor stretches the small singular values as far as the large ones allow (Chen and Chow, 2014).
# Together they bring any between 0.01 and 1 within rounding of 1.
_STRETCHES = (1.71, 1.709, 1.673, 1.582, 1.395, 1.158, 1.022, 1.0, 1.0)
_POLAR_ROUNDS = 3


def longest_rows(matrices: Tensor) -> Tensor:
    """The largest row norm of each matrix, as runs x 1 x 1."""
    return torch.linalg.vector_norm(matrices, dim=2, keepdim=True).amax(1, keepdim=True)


def shortened(steps: Tensor, reach: Tensor | float = LONGEST_TURN) -> Tensor:
    """Scale a step down, in place, if some row would turn further than `reach`."""
    return steps.div_(longest_rows(steps).div_(reach).clamp_min_(1))


def turned(rotations: Tensor, steps: Tensor) -> Tensor:
    """Apply I + A + A^2 / 2 + A^3 / 8 for a skew-symmetric step A: a rotation, but for A^6 / 64."""
    squares = torch.bmm(steps, steps)
    cubes = torch.bmm(squares, steps)
    # Singular values come in pairs, so the cube's norm bounds the widest angle.
    limit = 2**0.5 * _WIDEST_ANGLE**3
    scale = torch.linalg.vector_norm(cubes, dim=(1, 2), keepdim=True).div_(limit).clamp_min_(1).pow_(-1 / 3)
    series = torch.addcmul(steps, scale, squares.addcmul_(scale, cubes, value=0.25), value=0.5).mul_(scale)
    return torch.baddbmm(rotations, series, rotations)


def tidied(matrices: Tensor, stretch: float = 1.0) -> Tensor:
    """Closer to orthogonal by one Newton-Schulz step, which squares a small error."""
    gram = torch.bmm(matrices, matrices.mT)
    return torch.baddbmm(matrices, gram, matrices, beta=1.5 * stretch, alpha=-0.5 * stretch**3)


def nearest_orthogonal(matrices: Tensor, rounds: int = _POLAR_ROUNDS) -> Tensor:
    """The orthogonal factor of each matrix's polar decomposition."""
    if not rounds:  # The slow way, which also serves a singular matrix.
        left, _, right = torch.linalg.svd(matrices.double())
        return (left @ right).to(matrices.dtype)
    bound = torch.linalg.matrix_norm(torch.bmm(matrices, matrices.mT), torch.inf, keepdim=True).sqrt_()
    found = matrices / bound.clamp_min_(1e-30)
    for stretch in _STRETCHES:
        found = tidied(found, stretch)
    error = torch.bmm(found, found.mT)
    error.diagonal(dim1=1, dim2=2).sub_(1)
    if len(unfinished := (longest_rows(error).flatten() > 1e-5).nonzero()[:, 0]):
        found[unfinished] = nearest_orthogonal(found[unfinished], rounds - 1)
    return found
