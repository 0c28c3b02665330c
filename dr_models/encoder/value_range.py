"""Telling data that an encoder can take from data on another scale."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.data.scale import KNOWN_SCALE, looks_shrunk, negative_share, top_level
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_UNLIKE = "do not rank their genes as the training samples do, so check the gene ids"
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
        parts = ([np.nanmin(b, axis=1), np.nanmax(b, axis=1), *describe(b, means)] for b in blocks)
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

    def refuse_ratios(self, values: np.ndarray, means: np.ndarray, frame: pd.DataFrame) -> None:
        """Unless the encoder was trained on such. `values` are those of its genes in `frame`."""
        usual = (means < 0).mean()
        if usual > 0.25 or self.lowest_level < self.spread / 4:
            return
        centred = negative_share(values) > usual + 0.15
        centred[centred] = np.nanmean(values[centred], axis=1) < min(self.lowest_level, means.mean() / 3)
        if (centred := centred | (frame.attrs.get(KNOWN_SCALE) == "ratios")).any():
            raise UserError(
                f"{centred.sum()} samples ({examples(frame.index[centred])}) hold ratios or centred values, "
                f"with a mean of {np.nanmean(values[centred]):.2g}, far from the training range: the "
                f"encoder was trained on log2 intensities, with a mean of {means.mean():.2g}. Give the "
                "values as they were before centring. Ratios can still be fitted without an encoder, or "
                "train one of their own."
            )

    def _refuse_other_logs(self, values: np.ndarray, means: np.ndarray, description: np.ndarray) -> None:
        """ln and log10 are log2 times 0.69 and 0.30. Data much like the training data show that best."""
        level, spread, resemblance = np.median(description, axis=1)
        expected = np.nanmean(np.where(np.isnan(values[0]), np.nan, means))
        is_lower = level < min(self.lowest_level, 0.8 * expected) and spread < 0.78 * self.spread
        if (resemblance > 0.8 and is_lower) or (
            looks_shrunk(values) and top_level(values) < 0.95 * top_level(means[None])
        ):
            raise UserError(
                "The values look like ln or log10, and not like the log2 that the encoder was trained on: "
                f"their mean is {level:.2g} and their SD {spread:.2g}, against {expected:.2g} and "
                f"{self.spread:.2g}. Say which they are with --scale ln, log10 or log2; in Python, "
                "load_study takes scale=."
            )

    def check_order(self, values: np.ndarray, means: np.ndarray, frame: pd.DataFrame) -> None:
        """After a quantile step the scale is gone, and only the order of a sample's genes can be wrong."""
        resemblance = describe(values, means)[2]
        least = self.resemblance / 3 if self.resemblance > 0.3 else -1
        if resemblance.mean() < least:  # centred samples scatter widely around 0, so one says little
            raise UserError(
                f"The samples do not rank their genes as the training samples do: the correlation is "
                f"{resemblance.mean():.2f}, against at least {self.resemblance:.2f}. Ratios, and values that "
                "are centred or scaled by gene, cannot be encoded: give them as they were before. Otherwise "
                "check the gene ids."
            )
        _warn(frame, resemblance < least, _UNLIKE)

    def check(self, values: np.ndarray, means: np.ndarray, frame: pd.DataFrame) -> None:
        """Refuse samples far from the training values, and warn of doubtful ones. NaN is not measured."""
        self.refuse_ratios(values, means, frame)
        margin = (self.high - self.low) / 2
        n_outside = ((values < self.low - margin) | (values > self.high + margin)).sum(1)
        level, _, resemblance = description = np.array(describe(values, means))
        off_level = (level < self.lowest_level - self.spread) | (level > self.highest_level + self.spread)
        unlike = (resemblance < self.resemblance / 3) & (self.resemblance > 0.3)
        names = np.asarray(frame.index, dtype=object)
        if (far := (n_outside > values.shape[1] / 100) | (off_level & unlike)).any():
            raise UserError(
                f"{far.sum()} samples ({examples(names[far])}) run from {np.nanmin(values[far]):.4g} to "
                f"{np.nanmax(values[far]):.4g} with a mean of {level[far].mean():.3g}, far from the training "
                f"range of {self.low:.3g} to {self.high:.3g} with sample means of {self.lowest_level:.3g} to "
                f"{self.highest_level:.3g}. {_ADVICE}"
            )
        if KNOWN_SCALE not in frame.attrs:
            self._refuse_other_logs(values, means, description)
        doubts = {
            "have values far outside the training range": n_outside > 0,
            "have a mean outside that of the training samples": off_level,
            _UNLIKE: unlike,
        }
        for doubt, affected in doubts.items():
            _warn(frame, affected, doubt)


def _warn(frame: pd.DataFrame, affected: np.ndarray, doubt: str) -> None:
    if affected.any():
        log.warning("%d samples (%s) %s.", affected.sum(), examples(frame.index[affected]), doubt)


def describe(values: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
