"""Filling in missing genes from the measured ones, by a factor model of the training rows."""

from collections.abc import Iterator, Sequence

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
    # Double precision, since the missing genes' share is taken off by subtraction.
    whitened = (loadings.double() / noise.double().sqrt()).T
    precision = whitened.T @ whitened + torch.eye(len(loadings), device=rows.device)
    scores = rows.masked_fill(missing, 0).double() @ (loadings.double() / noise).T
    # The batches are padded with -1, which picks this last row of zeros.
    whitened, scores = (torch.nn.functional.pad(each, (0, 0, 0, 1)) for each in (whitened, scores))
    factors = torch.empty_like(scores)
    most_genes = (2**25 if rows.is_cuda else 2**19) // max(len(loadings), 1)  # a CPU's stay in its cache
    for batch in _batches_of_patterns(missing.cpu().numpy(), most_genes, len(loadings)):
        genes, members = (torch.from_numpy(each).to(rows.device, non_blocking=True) for each in batch)
        lost = whitened[genes]
        lower = torch.linalg.cholesky_ex(torch.baddbmm(precision, lost.mT, lost, alpha=-1)).L
        halfway = torch.linalg.solve_triangular(lower, scores[members].mT, upper=False)
        factors[members] = torch.linalg.solve_triangular(lower.mT, halfway, upper=True).mT
    return factors[:-1].to(rows.dtype)


def _batches_of_patterns(
    missing: np.ndarray, most_genes: int, n_factors: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that lack the same genes share a pattern. Gives patterns x those genes, and patterns x rows."""
    by_pattern: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(missing, axis=1)):
        by_pattern.setdefault(pattern.tobytes(), []).append(row)
    # Patterns of like size go together, so that less than half of a batch is padding.
    by_size: dict[tuple[int, int], list[tuple[np.ndarray, list[int]]]] = {}
    for members in by_pattern.values():
        genes = np.flatnonzero(missing[members[0]])
        size = (len(genes) + n_factors).bit_length(), len(members).bit_length()
        by_size.setdefault(size, []).append((genes, members))
    for (bits, _), patterns in by_size.items():
        step = max(most_genes >> bits, 1)
        for start in range(0, len(patterns), step):
            genes_of_each, rows_of_each = zip(*patterns[start : start + step], strict=True)
            yield _padded(genes_of_each), _padded(rows_of_each)


def _padded(lists: Sequence[np.ndarray | list[int]]) -> np.ndarray:
    table = np.full((len(lists), max(map(len, lists))), -1)
    for row, values in zip(table, lists, strict=True):
        row[: len(values)] = values
    return table
