"""Quantile normalisation to a fixed reference, which makes every increasing scale of a sample equal."""

from collections.abc import Iterable

import numpy as np


def fit_reference(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """One value a gene: the samples' mean distribution, dealt out in the order of the genes' mean ranks.

    The blocks are samples x genes, with NaN for what was not measured.
    """
    distribution = ranks = counts = np.zeros(1)
    n_samples = 0
    for block in blocks:
        grid = np.linspace(0, 1, block.shape[1])
        for row in block:
            if (n_measured := (~np.isnan(row)).sum()) > 1:
                distribution = distribution + np.interp(
                    grid, np.linspace(0, 1, n_measured), np.sort(row)[:n_measured]
                )
                own = _dealt(row, np.linspace(0, 1, n_measured))
                ranks, counts, n_samples = ranks + np.nan_to_num(own), counts + ~np.isnan(own), n_samples + 1
    return _dealt((ranks + 0.5) / (counts + 1), distribution / n_samples).astype(np.float32)


def to_reference(rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Give each row's measured genes the reference values of those same genes, in the row's own order.

    So a platform that has only well-expressed genes is not stretched over the whole range. NaN stays.
    """
    order = np.argsort(reference)
    ascending, normalised = reference[order].astype(np.float64), np.empty_like(rows)
    for number, row in enumerate(rows):
        normalised[number] = _dealt(row, ascending[~np.isnan(row)[order]])
    return normalised


def _dealt(row: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """The `ascending` values at the places of the row's own, by rank. Ties share the mean of theirs."""
    measured, dealt = np.flatnonzero(~np.isnan(row)), np.full(len(row), np.nan)
    order = measured[np.argsort(row[measured])]  # a single NaN would make the sort several times slower
    if len(order):
        values = row[order]
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        sizes = np.diff(starts, append=len(order))
        dealt[order] = np.repeat(np.add.reduceat(ascending, starts) / sizes, sizes)
    return dealt
