"""Telling data that an encoder can take from data on another scale."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_ADVICE = (
    "The encoder takes log2 expression that is not centred or scaled by gene. Bring counts and "
    "intensities to log2 first; `dr-models encode` does so, and its --scale says what the values are."
)


@dataclass(frozen=True)
class ValueRange:
    """What the training samples looked like, in log2 units."""

    low: float
    high: float
    lowest_level: float  # a sample's level is its mean over genes
    highest_level: float
    spread: float  # a typical sample's standard deviation over genes
    resemblance: float  # the correlation with the genes' means that 99% of the samples reach

    @classmethod
    def measure(cls, blocks: Iterable[np.ndarray], means: np.ndarray) -> "ValueRange":
        parts = ([np.nanmin(b, axis=1), np.nanmax(b, axis=1), *_describe(b, means)] for b in blocks)
        low, high, level, spread, resemblance = np.concatenate(list(parts), axis=1)
        summary = (
            low.min(),
            high.max(),
            level.min(),
            level.max(),
            np.median(spread),
            np.quantile(resemblance, 0.01),
        )
        return cls(*map(float, summary))

    def check(self, values: np.ndarray, means: np.ndarray, ids: Sequence[object]) -> None:
        """Refuse samples far from the training values, and warn of doubtful ones. NaN is not measured."""
        margin = (self.high - self.low) / 2
        n_outside = ((values < self.low - margin) | (values > self.high + margin)).sum(1)
        level, _, resemblance = _describe(values, means)
        off_level = (level < self.lowest_level - self.spread) | (level > self.highest_level + self.spread)
        unlike = (resemblance < self.resemblance / 3) & (self.resemblance > 0.3)
        names = np.asarray(ids, dtype=object)
        if (far := (n_outside > values.shape[1] / 100) | (off_level & unlike)).any():
            raise UserError(
                f"{far.sum()} samples ({examples(names[far])}) run from {np.nanmin(values[far]):.4g} to "
                f"{np.nanmax(values[far]):.4g} with a mean of {level[far].mean():.3g}, far from the training "
                f"range of {self.low:.3g} to {self.high:.3g} with sample means of {self.lowest_level:.3g} to "
                f"{self.highest_level:.3g}. {_ADVICE}"
            )
        doubts = {
            "have values far outside the training range": n_outside > 0,
            "have a mean outside that of the training samples": off_level,
            "do not rank their genes as the training samples do, so check the gene ids": unlike,
        }
        for doubt, affected in doubts.items():
            if affected.any():
                log.warning("%d samples (%s) %s.", affected.sum(), examples(names[affected]), doubt)


def _describe(values: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's mean, standard deviation and correlation with `means`, over its measured genes."""
    measured = ~np.isnan(values)
    weights, profile = measured.astype(np.float32), (means - means.mean()).astype(np.float32)
    count = np.maximum(weights.sum(1), 1)
    centred = np.where(measured, values, 0)
    level = centred.sum(1) / count
    centred -= level[:, None] * weights
    squares = np.einsum("ij,ij->i", centred, centred)
    profile_squares = weights @ profile**2 - (weights @ profile) ** 2 / count
    return (
        level,
        np.sqrt(squares / count),
        centred @ profile / np.sqrt(np.maximum(squares * profile_squares, 1e-12)),
    )
