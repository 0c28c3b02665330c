"""Filling in missing genes from the measured ones, by a factor model of the training rows."""

import torch
from torch import Tensor

from dr_models.numerics.pca import principal_axes

RANK = 128
# Starting low keeps the model from learning the holes themselves as factors.
_WARM_UP_RANKS = (4, 16, 48)
_LEAST_NOISE = 0.01


def fit_factors(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Loadings (factors x genes) and each gene's noise variance, from standardised rows with NaN holes."""
    missing = rows.isnan()
    filled = rows.nan_to_num(0.0)
    rank = max(1, min(RANK, min(rows.shape) // 4))
    for warm_up in _WARM_UP_RANKS if missing.any() else ():
        filled = fill_missing(rows, *_factors(filled, missing, min(warm_up, rank)))
    return _factors(filled, missing, rank)


def _factors(filled: Tensor, missing: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    pca = principal_axes(filled, rank)
    residuals = torch.addmm(filled, filled @ pca.axes.T, pca.axes, alpha=-1).masked_fill_(missing, 0)
    noise = residuals.square_().sum(0) / (len(filled) - missing.sum(0)).clamp_min(1)
    return pca.axes * pca.variances.sqrt()[:, None], noise.clamp_min(_LEAST_NOISE)


def fill_missing(rows: Tensor, loadings: Tensor, noise: Tensor) -> Tensor:
    """Replace each NaN by its expected value, given the rest of its own row."""
    missing = rows.isnan()
    patterns: dict[bytes, list[int]] = {}
    for row in missing.any(1).nonzero().flatten().tolist():
        patterns.setdefault(missing[row].cpu().numpy().tobytes(), []).append(row)
    if not patterns:
        return rows
    filled = rows.masked_fill(missing, 0)
    # Genes x factors. Double precision, since the missing genes' share is taken off by subtraction.
    whitened = (loadings.double() / noise.double().sqrt()).T.contiguous()
    precision = whitened.T @ whitened + torch.eye(len(loadings), device=rows.device)
    weights = (loadings / noise).T.to(rows.dtype)
    for members in patterns.values():
        absent = missing[members[0]].nonzero().flatten()
        lost = whitened[absent]
        factors = torch.linalg.solve(precision - lost.T @ lost, (filled[members] @ weights).double().T).T
        places = torch.tensor(members, device=rows.device)[:, None], absent
        filled[places] = factors.to(rows.dtype) @ loadings[:, absent].to(rows.dtype)
    return filled
