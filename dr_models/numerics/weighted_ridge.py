"""Ridge regression on features that are weighted by their t statistics, and not standardised.

A strong feature counts for more than a weak one, and correlated features share the work. Nothing is tuned.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dr_models.numerics.linear import orthonormal_basis

# Each feature is multiplied by |t| to this power. Lower suits a phenotype in many genes, and higher one in
# a few; 1.5 did as well as averaging fits at 1 and 2.
POWER = 1.5
PENALTY = 1.0  # times the mean squared length of a weighted sample
MAX_FEATURES = 2000  # those that add most to that length; the rest changed no score, and cost time
_BLOCK_VALUES = 2**17


class RidgeFit(NamedTuple):
    columns: np.ndarray
    coef: np.ndarray  # those columns x targets
    fitted: np.ndarray  # the training rows times `coef`


def fit_ridges(
    x: np.ndarray, rows: np.ndarray, targets: np.ndarray, nuisance: np.ndarray, subsets: Sequence[np.ndarray]
) -> Iterator[RidgeFit]:
    """One fit for each subset of these `rows` of `x`, with weights from that subset alone.

    `targets` and `nuisance` have a row for each of `rows`, and `subsets` hold positions in `rows`. The t
    statistics are adjusted for `nuisance`, which must span the constant. Several targets share their weights.
    """
    adjusted = [_adjust(targets[subset], nuisance[subset]) for subset in subsets]
    bases = [np.hstack([of_nuisance, of_targets]) for of_nuisance, of_targets, _ in adjusted]
    squares, products = _moments(x, rows, subsets, bases)
    for subset, (of_nuisance, _, contrasts), total, along in zip(
        subsets, adjusted, squares, products, strict=True
    ):
        removed, explained = np.split(along, [of_nuisance.shape[1]])
        within = total - np.einsum("ij,ij->j", removed, removed)
        within[within <= 1e-10 * total] = 0  # constant, but for rounding
        weights = _squared_weights(within, explained, contrasts)
        shares = weights * within
        columns = np.flatnonzero(shares > 0)
        if len(columns) > MAX_FEATURES:
            columns = np.sort(np.argpartition(shares, -MAX_FEATURES)[-MAX_FEATURES:])
        scale = np.sqrt(weights[columns] * len(subset) / (shares[columns].sum() or 1))
        yield _solve(gather(x, rows[subset], columns), columns, scale, targets[subset])


def gather(x: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """x[rows][:, columns], without a copy of the whole rows."""
    gathered = np.empty((len(rows), len(columns)))
    for at, row in enumerate(rows.tolist()):
        gathered[at] = x[row].take(columns)
    return gathered


def _adjust(targets: np.ndarray, nuisance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal bases of the nuisance and of the rest of the targets; each target's direction in that."""
    of_nuisance = orthonormal_basis(nuisance, nuisance)
    rest = targets - of_nuisance @ (of_nuisance.T @ targets)
    of_targets = orthonormal_basis(rest, targets)
    contrasts = rest.T @ of_targets
    lengths = np.linalg.norm(contrasts, axis=1)
    varies = lengths > 1e-8 * lengths.max()
    return of_nuisance, of_targets, contrasts[varies] / lengths[varies, None]


def _moments(
    x: np.ndarray, rows: np.ndarray, subsets: Sequence[np.ndarray], bases: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """For every subset, each feature's sum of squares and products with its basis, in one pass over `x`."""
    starts = np.cumsum([0, *(basis.shape[1] for basis in bases)])
    members, stacked = np.zeros((len(subsets), len(rows))), np.zeros((starts[-1], len(rows)))
    for at, (subset, basis) in enumerate(zip(subsets, bases, strict=True)):
        members[at, subset], stacked[starts[at] : starts[at + 1], subset] = 1, basis.T
    squares, products = np.empty((len(members), x.shape[1])), np.empty((len(stacked), x.shape[1]))
    width = max(_BLOCK_VALUES // len(rows), 128)
    for start in range(0, x.shape[1], width):
        some = slice(start, start + width)
        block = x[rows, some].astype(np.float64, copy=False)
        block -= block[0].copy()  # so that a high level does not swallow a small variance
        products[:, some] = stacked @ block
        squares[:, some] = members @ np.square(block, out=block)
    return squares, np.split(products, starts[1:-1])


def _squared_weights(within: np.ndarray, explained: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Summed over the targets."""
    if not within.any():
        return within
    residual = np.maximum(within - np.einsum("ij,ij->j", explained, explained), 0)
    # The mean variance is added to each, as in SAM: a gene that barely varies must not win by chance.
    moderated = residual + (residual.mean() + 1e-9 * within.mean())
    powers = (np.square(contrasts @ explained) / moderated) ** POWER
    totals = powers @ within
    # Halfway to equal shares. With none, one distinct class would crowd the others out; with equal shares,
    # a class that lies between two others would give its share to noise.
    return np.where(totals > 0, totals, np.inf) ** -0.5 @ powers


def _solve(values: np.ndarray, columns: np.ndarray, scale: np.ndarray, targets: np.ndarray) -> RidgeFit:
    """Through the Gram matrix of the rows or of the columns, whichever is smaller."""
    mean, centred = values.mean(0), targets - targets.mean(0)
    values -= mean
    values *= scale
    is_wide = len(values) <= len(columns)
    gram = values @ values.T if is_wide else values.T @ values
    gram[np.diag_indices(len(gram))] += PENALTY
    beta = values.T @ np.linalg.solve(gram, centred) if is_wide else np.linalg.solve(gram, values.T @ centred)
    coef = beta * scale[:, None]
    return RidgeFit(columns, coef, values @ beta + mean @ coef)
