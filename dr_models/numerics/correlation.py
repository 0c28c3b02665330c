"""R-difference95th: how far two matrices' gene-gene correlations lie apart, over all gene pairs.

A correlation matrix is handled as strips of its upper triangle, so it never has to exist whole.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dr_models.errors import UserError
from dr_models.numerics.tensors import takes_tensors

_STRIP = 512  # genes
_STEPS = 2**17  # differences are counted in steps of 1 / _STEPS, which is within 4e-6 of any value


@dataclass(frozen=True)
class Differences:
    """How many gene pairs differ by 0, by one step, by two steps, ... up to 2."""

    counts: np.ndarray

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return self.counts.cumsum()

    def quantile(self, share: float) -> float:
        """Interpolated between neighbouring pairs, as NumPy's default does."""
        position, fraction = divmod(share * (self._cumulative[-1] - 1), 1)
        low, high = np.searchsorted(self._cumulative, [position, position + 1], side="right")
        return float(low + fraction * (high - low)) / _STEPS


@takes_tensors
def r_difference_95(x: ArrayLike, reconstructed: ArrayLike) -> float:
    """The 95th percentile of |r - r'| over all gene pairs; both matrices are samples x genes.

    Genes that are constant in `x` have no correlations and are left out. A gene that is
    constant only in `reconstructed` counts as uncorrelated there.
    """
    first, second = np.asarray(x), np.asarray(reconstructed)
    if first.ndim != 2 or second.ndim != 2 or first.shape[1] != second.shape[1]:
        raise UserError(
            f"Give two samples x genes matrices of the same genes, not {first.shape} and {second.shape}."
        )
    if min(len(first), len(second)) < 2:
        raise UserError("Correlations need at least 2 samples.")
    varying = np.flatnonzero(first.max(0) != first.min(0))
    if len(varying) < 2:
        raise UserError("Correlations need at least 2 genes that are not constant.")
    real, rebuilt = (factor_strips(_centred(matrix, varying)) for matrix in (first, second))
    return differences(real, rebuilt).quantile(0.95)


def _centred(matrix: np.ndarray, columns: np.ndarray) -> Tensor:
    """Centred in double precision, then brought to a size that single precision can square."""
    centred = torch.empty(len(matrix), len(columns))
    for start in range(0, len(columns), _STRIP):
        block = torch.from_numpy(np.take(matrix, columns[start : start + _STRIP], axis=1).astype(np.float64))
        block -= block[0].clone()  # makes a constant gene exactly zero
        block -= block.mean(0)
        if not (norms := block.square().sum(0).sqrt()).isfinite().all():
            raise UserError("A matrix holds NaN or infinite values. Leave those samples or genes out.")
        centred[:, start : start + _STRIP] = block.mul_(_reciprocal(norms))
    return centred


def factor_strips(factor: Tensor, noise: Tensor | float = 0.0) -> Iterator[Tensor]:
    """The correlations of genes with the covariance factor.T @ factor + diag(noise**2), lazily.

    `factor` is overwritten.
    """
    factor.mul_(_reciprocal((torch.linalg.vector_norm(factor, dim=0).square() + noise**2).sqrt()))
    # With the long side first, the product is a quarter faster.
    return ((right.T @ left.T).T for left, right in _strip_factors(factor))


def streamed_strips(blocks: Callable[[], Iterable[Tensor]]) -> tuple[list[Tensor], Tensor]:
    """The correlations of rows that come in blocks, twice over; and which genes vary in them."""
    origin = next(iter(blocks()))[0].clone()
    parts = [(len(block), (block - origin).sum(0, dtype=torch.float64)) for block in blocks()]
    mean = origin + (torch.stack([total for _, total in parts]).sum(0) / sum(n for n, _ in parts)).float()
    starts = range(0, len(mean), _STRIP)
    strips = [mean.new_zeros(len(mean[start : start + _STRIP]), len(mean) - start) for start in starts]
    for block in blocks():
        block = block - mean
        for strip, (left, right) in zip(strips, _strip_factors(block), strict=True):
            strip.addmm_(left, right)
    return _as_correlations(strips, torch.cat([strip.diagonal() for strip in strips]))


def gram_strips(gram: Tensor, sums: Tensor, n_rows: int) -> tuple[list[Tensor], Tensor]:
    """The same, from rows.T @ rows and the sums of rows that are nearly centred."""
    rounding = 1e-5 * gram.diagonal() + 1e-10 * n_rows
    gram.addr_(sums, sums, alpha=-1 / n_rows)
    strips = [gram[start : start + _STRIP, start:].clone() for start in range(0, len(gram), _STRIP)]
    return _as_correlations(strips, gram.diagonal() * (gram.diagonal() > rounding))


def _as_correlations(strips: list[Tensor], squares: Tensor) -> tuple[list[Tensor], Tensor]:
    scale = _reciprocal(squares.sqrt())
    for start, strip in zip(range(0, len(scale), _STRIP), strips, strict=True):
        strip.mul_(scale[start:]).mul_(scale[start : start + _STRIP, None])
    return strips, scale > 0


def differences(
    first: Iterable[Tensor], second: Iterable[Tensor], genes: Tensor | None = None
) -> Differences:
    """Count every pair once; `genes`, a mask, limits the pairs to those among them."""
    left_out = 2 * _STEPS + 2
    counts = torch.zeros(left_out + 1, dtype=torch.int64)
    for index, (one, other) in enumerate(zip(first, second, strict=True)):
        steps = (one - other).abs_().mul_(_STEPS).add_(0.5).int()
        square = steps[:, : len(steps)]
        square.masked_fill_(torch.ones_like(square, dtype=torch.bool).tril_(), left_out)
        if genes is not None and (unwanted := ~genes[index * _STRIP :]).any():
            steps.masked_fill_(unwanted, left_out).masked_fill_(unwanted[: len(steps), None], left_out)
        counts += torch.bincount(
            (steps if steps.is_contiguous() else steps.T).flatten(), minlength=len(counts)
        ).cpu()
    return Differences(counts[:left_out].numpy())


def _strip_factors(rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    for start in range(0, rows.shape[1], _STRIP):
        yield rows[:, start : start + _STRIP].T, rows[:, start:]


def _reciprocal(norms: Tensor) -> Tensor:
    return torch.where(norms > 0, norms.reciprocal(), 0)
