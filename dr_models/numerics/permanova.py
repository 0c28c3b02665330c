"""One-way PERMANOVA (Anderson 2001), and its companion test of dispersion (Anderson 2006)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import ArrayLike

from dr_models.errors import UserError
from dr_models.numerics.compiled import kernel
from dr_models.numerics.tensors import takes_tensors

_TILE = 64  # columns that stay in the cache while a batch of permutations passes over them
_BATCH = 256


@dataclass(frozen=True)
class Permanova:
    f: float
    r2: float
    p: float  # NaN without permutations
    df_between: int
    df_within: int
    ss_between: float
    ss_within: float


@takes_tensors
def permanova(
    x: ArrayLike,
    groups: ArrayLike,
    n_permutations: int = 999,
    metric: str = "euclidean",
    random_state: int | np.random.Generator | None = 0,
    strata: ArrayLike | None = None,
) -> Permanova:
    """Test whether groups of the rows of a samples x features matrix differ.

    Parameters
    ----------
    x, groups : The matrix, and each row's group.
    n_permutations : The p-value is (b + 1) / (n_permutations + 1), where b do as well as the real groups.
    metric : A name that `scipy.spatial.distance.pdist` knows, or "precomputed" if `x` holds distances.
    random_state : Seeds the permutations.
    strata : Each row's patient, say. Groups are then shuffled only within each.
    """
    values, labels = _check(x, groups)
    if n_permutations < 0:
        raise UserError(f"n_permutations is {n_permutations}. Give a count such as 999.")
    matrix, is_gram, total = _geometry(values, metric)
    if not total > 0:
        raise UserError("All samples are identical, so groups cannot differ. Check the values.")
    weights = 1 / np.bincount(labels)
    tiles = _tiles(matrix / (total if is_gram else total**0.5))
    r2 = float(_between_squares(tiles, is_gram, labels[None], weights)[0])
    shuffle = _shuffler(labels, strata, np.random.default_rng(random_state))
    as_large = _count_as_large(tiles, is_gram, labels, weights, n_permutations, shuffle)
    df_between, df_within = len(weights) - 1, len(labels) - len(weights)
    f = (r2 / df_between) / ((1 - r2) / df_within) if abs(1 - r2) > 1e-14 else np.inf
    p = (as_large + 1) / (n_permutations + 1) if n_permutations else np.nan
    return Permanova(f, r2, p, df_between, df_within, r2 * total, (1 - r2) * total)


def centroid_distances(x: ArrayLike, groups: ArrayLike) -> np.ndarray:
    """Each row's Euclidean distance from its group's mean. PERMANOVA on these tests for equal dispersion."""
    values, labels = _check(x, groups)
    centroids = pd.DataFrame(values).groupby(labels).mean().to_numpy()
    return np.linalg.norm(values - centroids[labels], axis=1)


def _check(x: ArrayLike, groups: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values = np.asarray(x, dtype=float)
    labels, names = pd.factorize(np.asarray(groups, dtype=object))
    if len(labels) != len(values):
        raise UserError(
            f"There are {len(values)} rows but {len(labels)} groups. Give one group for each row."
        )
    if (labels < 0).any() or not np.isfinite(values).all():
        raise UserError("Some groups or values are missing or infinite. Fill them, or leave those rows out.")
    if not 2 <= len(names) < len(labels):
        raise UserError(
            f"The {len(labels)} samples fall into {len(names)} group(s). "
            "PERMANOVA needs at least two groups, and more samples than groups."
        )
    return values.reshape(len(values), -1), labels.astype(np.uint32)


def _geometry(values: np.ndarray, metric: str) -> tuple[np.ndarray, bool, float]:
    """Centred coordinates, or their Gram matrix if that is less work; which it is; and the total squares."""
    if metric == "euclidean":
        centred = values - values[0]  # identical rows become exact zeros
        centred -= centred.mean(axis=0)
        if 2 * centred.shape[1] <= len(centred):
            return centred, False, float(np.vdot(centred, centred))
        gram = centred @ centred.T
    else:
        gram = _distances(values, metric) ** 2 / -2
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    return gram, True, float(gram.trace())


def _distances(values: np.ndarray, metric: str) -> np.ndarray:
    from scipy.spatial.distance import pdist, squareform

    distances = values if metric == "precomputed" else squareform(pdist(values, metric))
    square = distances.shape == distances.T.shape
    if not (square and np.allclose(distances, distances.T) and np.allclose(distances.diagonal(), 0)):
        raise UserError(
            f"With metric='{metric}' the distances are not a symmetric matrix of numbers with a zero "
            "diagonal. Check the matrix, and look for rows that are all zero."
        )
    return distances


def _shuffler(
    labels: np.ndarray, strata: ArrayLike | None, rng: np.random.Generator
) -> Callable[[int], np.ndarray]:
    """A function that gives so many shuffles of the labels."""
    codes = (
        np.zeros(len(labels), int) if strata is None else pd.factorize(np.asarray(strata, dtype=object))[0]
    )
    if len(codes) != len(labels) or (codes < 0).any():
        raise UserError(f"Give one stratum for each of the {len(labels)} rows.")
    if not codes.any():
        return lambda count: _shuffles(labels, rng.random((count, len(labels))))
    places = np.argsort(np.argsort(codes, kind="stable"))
    return lambda count: np.ascontiguousarray(
        labels[np.argsort(codes + rng.random((count, len(labels))))[:, places]]
    )


def _count_as_large(
    tiles: np.ndarray,
    is_gram: bool,
    labels: np.ndarray,
    weights: np.ndarray,
    count: int,
    shuffle: Callable[[int], np.ndarray],
) -> int:
    """How many of `count` permutations reach the real R2, and so the real F.

    Single precision settles all but the close calls. A few trials in both precisions show how close that is.
    """
    exact, rough = (
        partial(_between_squares, each, is_gram, weights=weights)
        for each in (tiles, _single_precision(tiles))
    )
    trials = np.vstack([labels, shuffle(32)])
    r2 = exact(trials)
    rounding = 20 * np.abs(rough(trials) - r2).max() + 1e-6 * np.abs(r2).max()
    as_large = 0
    for done in range(0, count, _BATCH):
        batch = shuffle(min(_BATCH, count - done))
        permuted = rough(batch)
        close = np.abs(permuted - r2[0]) <= rounding
        permuted[close] = exact(batch[close])
        as_large += int((permuted >= r2[0] - 1e-12).sum())
    return as_large


def _tiles(matrix: np.ndarray) -> np.ndarray:
    """Strips of `_TILE` columns, each contiguous, the last padded with zeros."""
    starts = range(0, matrix.shape[1], _TILE)
    tiles = np.zeros((len(starts), len(matrix), _TILE))
    for tile, start in zip(tiles, starts, strict=True):
        tile[:, : matrix.shape[1] - start] = matrix[:, start : start + _TILE]
    return tiles


@kernel()
def _single_precision(tiles: np.ndarray) -> np.ndarray:
    """Compiled because numba, unlike NumPy, aligns its arrays for vector loads."""
    return tiles.astype(np.float32)


@kernel()
def _shuffles(labels: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """One Fisher-Yates shuffle of the labels for each row of uniform numbers."""
    batch = np.zeros(uniform.shape, labels.dtype)
    for trial in range(len(batch)):
        for row in range(len(labels)):
            other = np.uint32(uniform[trial, row] * (row + 1))
            batch[trial, row] = batch[trial, other]
            batch[trial, other] = labels[row]
    return batch


@kernel(fastmath=True)
def _between_squares(tiles: np.ndarray, is_gram: bool, batch: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The between-group sum of squares of each row of labels in `batch`, from the groups' column sums."""
    squares = np.zeros(len(batch))
    sums = np.empty((len(weights), _TILE), tiles.dtype)
    for index in range(len(tiles)):
        tile, first = tiles[index], index * _TILE
        last = min(first + _TILE, len(tile))
        for trial in range(len(batch)):
            labels = batch[trial]
            sums[:] = 0
            if is_gram:
                # By symmetry, the rows above the diagonal block stand for those below it too.
                _add_rows(tile, labels, 0, first, sums)
                sums *= np.float32(2)
                _add_rows(tile, labels, first, last, sums)
                for row in range(first, last):
                    squares[trial] += weights[labels[row]] * sums[labels[row], row - first]
            else:
                _add_rows(tile, labels, 0, len(tile), sums)
                for group in range(len(weights)):
                    for column in range(_TILE):
                        squares[trial] += weights[group] * sums[group, column] ** 2
    return squares


@njit(inline="always")
def _add_rows(tile: np.ndarray, labels: np.ndarray, start: int, stop: int, sums: np.ndarray) -> None:
    for row in range(np.uint32(start), np.uint32(stop)):
        group = labels[row]
        for column in range(_TILE):
            sums[group, column] += tile[row, column]
