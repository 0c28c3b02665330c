"""Filling in missing genes from the measured ones, by a factor model of the training rows."""

import numpy as np
import torch
from torch import Tensor

from dr_models.numerics.pca import principal_axes

RANK = 128
# Starting low keeps the model from learning the holes themselves as factors.
_WARM_UP_RANKS = (4, 16, 48)
_WARM_UP_ROWS = 700
_LEAST_NOISE = 0.01


def fit_factors(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Loadings (factors x genes) and each gene's noise variance, from standardised rows with NaN holes."""
    missing = rows.isnan()
    rank = max(1, min(RANK, min(rows.shape) // 4))
    if missing.any():
        some = slice(None, None, -(-len(rows) // _WARM_UP_ROWS))
        filled = rows[some].nan_to_num(0.0)
        for warm_up in _WARM_UP_RANKS:
            model = _factors(filled, missing[some], min(warm_up, rank))
            filled = fill_missing(rows if warm_up == _WARM_UP_RANKS[-1] else rows[some], *model)
        rows = filled
    return _factors(rows, missing, rank)


def _factors(filled: Tensor, missing: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    pca = principal_axes(filled, rank)
    residuals = torch.addmm(filled, filled @ pca.axes.T, pca.axes, alpha=-1).masked_fill_(missing, 0)
    noise = residuals.square_().sum(0) / (len(filled) - missing.sum(0)).clamp_min(1)
    return pca.axes * pca.variances.sqrt()[:, None], noise.clamp_min(_LEAST_NOISE)


def fill_missing(rows: Tensor, loadings: Tensor, noise: Tensor) -> Tensor:
    """Replace each NaN by its expected value, given the rest of its own row."""
    missing = rows.isnan()
    if not len(incomplete := missing.any(1).nonzero().flatten()):
        return rows
    holed = rows[incomplete]
    expected = infer_factors(holed, loadings, noise) @ loadings
    return rows.index_copy(0, incomplete, expected.where(missing[incomplete], holed))


def infer_factors(rows: Tensor, loadings: Tensor, noise: Tensor) -> Tensor:
    """Each row's expected factors, given its values that are not NaN."""
    missing = rows.isnan()
    patterns: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(missing.cpu().numpy(), axis=1)):
        patterns.setdefault(pattern.tobytes(), []).append(row)
    # Double precision, since the missing genes' share is taken off by subtraction.
    whitened = (loadings.double() / noise.double().sqrt()).T.contiguous()
    precision = whitened.T @ whitened + torch.eye(len(loadings), device=rows.device)
    factors = rows.masked_fill(missing, 0).double() @ (loadings.double() / noise).T
    for members in patterns.values():
        lost = whitened[missing[members[0]]]
        factors[members] = torch.linalg.solve(precision - lost.T @ lost, factors[members].T).T
    return factors.to(rows.dtype)
