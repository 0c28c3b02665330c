"""Keeping studies on other scales out of a compendium of log2 intensities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dr_models.compendium.prepare.collect import InputSummary
from dr_models.errors import UserError, examples

_WAY_OUT = "Leave them out, or pass --mix-scales to join them all the same."


def refuse_mixed_studies(
    inputs: Sequence[InputSummary], studies: pd.Series, centred: np.ndarray, n_earlier: int
) -> None:
    """`centred` marks samples that look so. The first `n_earlier` inputs were joined before, and may stay."""
    centred = centred.copy()
    for item in inputs:
        centred[item.rows] |= item.scale == "ratios"
    is_ratios = pd.Series(centred).groupby(studies.to_numpy(), sort=False).mean() > 0.5
    earlier = studies[: inputs[n_earlier - 1].rows.stop if n_earlier else 0].unique()
    if is_ratios.nunique() > max(is_ratios[earlier].nunique(), 1):
        raise UserError(
            f"{examples(is_ratios.index[is_ratios], 10)}: these studies hold ratios or centred values, "
            f"unlike {examples(is_ratios.index[~is_ratios], 3)}. A model would spend itself on that "
            f"difference. {_WAY_OUT}"
        )
    usual = [item.top_level for item in inputs if item.rows.stop > item.rows.start and not item.is_shrunk]
    low = [item for item in inputs if usual and item.is_shrunk and item.top_level < 0.9 * np.median(usual)]
    if low and not is_ratios.any():
        raise UserError(
            f"{examples((item.path for item in low), 10)}: the values look like ln or log10, unlike the "
            "other inputs' log2. Give their scale (ln, log10 or log2) in a manifest's column scale. "
            f"{_WAY_OUT}"
        )
