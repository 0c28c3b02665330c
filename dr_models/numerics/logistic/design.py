"""One training set, prepared once for all its folds and penalties."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dr_models.numerics.compiled import kernel
from dr_models.numerics.logistic.algebra import dot

Split = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows


class Design(NamedTuple):
    """Fold 0 trains on all rows and is the model itself; the others are those of the cross-validation."""

    features: np.ndarray  # features x samples, float64; it may hold more samples than `rows`
    rows: np.ndarray
    y: np.ndarray  # 0.0 or 1.0 for each of `rows`
    weights: np.ndarray  # folds x rows: each row's share of the training loss
    scored: np.ndarray  # folds x rows: 1 where a row counts towards the fold's reported deviance
    centred: np.ndarray  # features x rows, float32
    mean: np.ndarray
    inverse_sd: np.ndarray  # folds x features, with divisor n; 0 where a feature is constant
    largest_gradient: float  # at the empty model: the lasso's first lambda


def by_feature(x: np.ndarray) -> np.ndarray:
    """Lay out samples x features as the solver reads them; worth doing once for many training sets."""
    return np.require(x.T, np.float64, ["C", "W"])


def make_design(features: np.ndarray, rows: np.ndarray, y: np.ndarray, splits: Sequence[Split]) -> Design:
    """`y` and the positions in `splits` refer to `rows`. Each split must train on both classes."""
    n_rows, everything = len(rows), np.arange(len(rows))
    counts, scored = (
        np.array([np.bincount(part, minlength=n_rows) for part in (everything, *parts)], dtype=np.float64)
        for parts in ([split[0] for split in splits], [split[1] for split in splits])
    )
    rows, y, sizes = np.array(rows, dtype=np.int64), np.array(y, dtype=np.float64), counts.sum(1)
    centred = np.empty((len(features), n_rows), np.float32)
    mean, gradient = np.empty((2, len(features)))
    inverse_sd = np.empty((len(counts), len(features)))
    folds, absent = np.nonzero(counts != 1)
    left_out = (np.searchsorted(folds, np.arange(len(counts) + 1)), absent.copy(), 1 - counts[folds, absent])
    _standardise(features, rows, y, sizes, left_out, centred, mean, inverse_sd, gradient)
    largest = float(np.abs(gradient).max(initial=0))
    return Design(features, rows, y, counts / sizes[:, None], scored, centred, mean, inverse_sd, largest)


def on_own_scales(design: Design) -> Design:
    """The design with one scale for all features, so that a ridge shrinks those that vary least the most."""
    spread = np.sqrt(np.mean(design.centred.astype(np.float64) ** 2)) or 1.0
    gradient = np.abs(design.centred @ design.y).max(initial=0) / len(design.y) / spread
    return design._replace(inverse_sd=(design.inverse_sd > 0) / spread, largest_gradient=float(gradient))


@kernel(fastmath=True)
def _standardise(
    features: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    sizes: np.ndarray,
    left_out: tuple[np.ndarray, np.ndarray, np.ndarray],
    centred: np.ndarray,
    mean: np.ndarray,
    inverse_sd: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill the last four arrays. A fold's sums are those of all rows, less the few that it leaves out."""
    starts, absent, times = left_out
    values = np.empty(len(rows))
    for j in range(len(features)):
        first, total = features[j, rows[0]], 0.0  # shifted by a value of its own, a constant is exactly 0
        for i in range(len(rows)):
            values[i] = features[j, np.uint64(rows[i])] - first
            total += values[i]
        shift = total / len(rows)
        for i in range(len(rows)):
            values[i] -= shift
            centred[j, i] = values[i]
        mean[j], all_squares = first + shift, dot(values, values)
        for fold in range(len(sizes)):
            total, squares = 0.0, all_squares
            for entry in range(np.uint64(starts[fold]), np.uint64(starts[fold + 1])):
                value = values[np.uint64(absent[entry])]
                total -= times[entry] * value
                squares -= times[entry] * value * value
            spread = squares * sizes[fold] - total * total
            varies = spread > 1e-12 * all_squares * sizes[fold]
            inverse_sd[fold, j] = sizes[fold] / np.sqrt(spread) if varies else 0.0
        gradient[j] = dot(values, y) * inverse_sd[0, j] / len(rows)
