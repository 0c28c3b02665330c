"""Fitting a Scaler on training rows."""

from collections.abc import Iterable

import torch
from torch import Tensor

from dr_models.errors import UserError
from dr_models.numerics.fill import fit_factors
from dr_models.numerics.scaler import Scaler

# Of the median gene's spread. A gene that sits at an array's floor in training would otherwise
# be thousands of standard deviations away in the first sample that expresses it.
_LEAST_SCALE = 0.1


def fit_scaler(blocks: Iterable[Tensor], sample: Tensor) -> Scaler:
    """From all rows in blocks, and some of them at once; both log2 with NaN holes, and overwritten."""
    origin = sample.nanmean(0).nan_to_num()  # sums around it lose no digits
    count, total, squares = torch.zeros(3, len(origin), dtype=torch.float64, device=origin.device)
    for block in blocks:
        count += len(block) - block.isnan().sum(0)
        total += block.sub_(origin).nan_to_num_().sum(0)
        squares += block.square_().sum(0)
    mean = (origin + total / count).float()
    spread = (squares / count - (total / count) ** 2).clamp_min(0).sqrt().float()
    if not (varies := spread > 1e-6 * mean.abs().clamp_min(1)).any():
        raise UserError("Every gene is constant in the training samples. Check data.path.")
    scale = spread.clamp_min(_LEAST_SCALE * spread[varies].median()).where(varies, 1)
    return Scaler(mean, scale, *fit_factors(sample.sub_(mean).div_(scale)))
