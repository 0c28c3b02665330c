"""Refusing samples on which a predictor would give nonsense."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.encoder.value_range import describe
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_FULL_COVERAGE = 0.95
_ENOUGH_GENES = 100  # for a correlation to mean something
_ENOUGH_SAMPLES = 500  # for their median
_CLEAR_PROFILE = 0.7  # the training samples' resemblance, below which nothing can be told
_LEAST_RESEMBLANCE = 0.15  # real samples of another platform can be as low as 0.33


@dataclass(frozen=True)
class Profile:
    """Which genes were high and which low in the training study. Platforms differ, but not wholly."""

    means: list[float]  # log2
    resemblance: float  # the median training sample's correlation with them

    @classmethod
    def measure(cls, values: np.ndarray) -> "Profile":
        measured = ~np.isnan(values)
        means = values.sum(0, float, where=measured) / np.maximum(measured.sum(0), 1)
        some = values[:: len(values) // _ENOUGH_SAMPLES + 1]
        return cls(means.tolist(), float(np.median(_correlations(some, means))))

    def check(self, values: np.ndarray, samples: pd.Index) -> None:
        unlike = _correlations(values, np.array(self.means)) < _LEAST_RESEMBLANCE
        unlike &= (~np.isnan(values)).sum(1) >= _ENOUGH_GENES
        if self.resemblance > _CLEAR_PROFILE and unlike.any():
            raise UserError(
                f"In {unlike.sum()} samples ({examples(samples[unlike])}), the high and low genes are not "
                "those of the training study. Give expression that is not centred or scaled by gene, check "
                "the gene ids, or leave these samples out."
            )


def check_share(
    frame: pd.DataFrame, measured: np.ndarray, weights: pd.Series, what: str, least: float
) -> None:
    """Each sample must have measured the `least` share of the genes' `weights`."""
    coverage = measured @ weights.to_numpy() / weights.sum()
    absent = weights[~measured.all(0) & (weights > 0)].sort_values(ascending=False, kind="stable").index
    lacking = f"as little as {coverage.min():.0%} of the predictor's {what} (they lack {examples(absent)})"
    if (sparse := coverage < least).any():
        raise UserError(
            f"The samples {examples(frame.index[sparse])} cover {lacking}; it needs {least:.0%}. The data "
            f"have ids like {examples(frame.columns, 3)}. Map other ids with --probes, or fit again on the "
            "genes that both platforms have."
        )
    if coverage.min() < _FULL_COVERAGE:
        log.warning("Samples cover %s. Missing genes count as average.", lacking)


def check_tissue(samples: pd.Series, signs: pd.Series, any_tissue: bool) -> None:
    """Refuse a study that is mostly of another tissue. A few such samples may just be impure."""
    if not (foreign := signs != "").any():
        return
    found = (
        f"{foreign.sum()} of the {len(samples)} samples ({examples(samples[foreign], 3)}) seem to be of "
        f"another tissue than the training study's ({examples(signs[foreign].value_counts().index, 3)})"
    )
    if foreign.mean() > 0.5 and not any_tissue:
        raise UserError(
            f"{found}, so a prediction would mean nothing. Fit a predictor on this tissue, or pass "
            "--any-tissue if you know that it applies."
        )
    log.warning("%s. The column other_tissue marks them; do not trust their predictions.", found)


def _correlations(values: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Of each row with the profile, over the row's measured genes; 0 for a constant one."""
    return describe(values, profile)[2]
