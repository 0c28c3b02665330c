"""Making studies from different platforms comparable, in the same way for genes and for encoders."""

import numpy as np
import pandas as pd

from dr_models import checks
from dr_models.data.genes import align_genes
from dr_models.encoder.frozen import FrozenEncoder

HARMONISATIONS = ("none", "sample", "cohort")


def harmonise(values: np.ndarray, how: str) -> np.ndarray:
    """Standardise each row alone (`sample`), each gene over these rows (`cohort`), or nothing (`none`).

    `values` is samples x genes in log2; NaN stays NaN.
    """
    checks.choice("harmonise", how, HARMONISATIONS)
    values = values.astype(np.float64)
    if how == "none":
        return values
    axis = 1 if how == "sample" else 0
    values -= _measured_mean(values, axis)
    spread = np.sqrt(_measured_mean(values**2, axis))
    values /= np.where(spread > 1e-10, spread, np.inf)
    return values


def encode_harmonised(encoder: FrozenEncoder, frame: pd.DataFrame, how: str) -> np.ndarray:
    """Latents after `harmonise` over the encoder's genes, put back at the level and spread it trained on.

    That last step is the same for every sample, so it would not change a classifier on the genes.
    """
    if how == "none":
        return encoder.encode(frame)
    values = align_genes(frame, encoder.genes)
    if how == "sample":  # which cannot give ratios the genes' levels back, as `cohort` does
        encoder.value_range.refuse_ratios(values, encoder.mean, frame)
    values = harmonise(values, how)
    level, spread = encoder.mean, encoder.scale
    if how == "sample":
        means = np.where(np.isnan(values), np.nan, level)
        level = _measured_mean(means, 1)
        spread = np.sqrt(_measured_mean((means - level) ** 2 + spread**2, 1))
    return encoder.encode(pd.DataFrame(level + spread * values, frame.index, encoder.genes))


def fill_missing(values: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Replace NaN with the gene's mean over the `training` rows."""
    missing = np.isnan(values)
    return np.where(missing, _measured_mean(training, 0), values) if missing.any() else values


def _measured_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Like nanmean, but quietly 0 where nothing was measured."""
    counts = np.count_nonzero(~np.isnan(values), axis=axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.maximum(counts, 1)
