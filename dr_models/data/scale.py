"""Bringing counts and linear intensities to log2."""

import logging

import numpy as np
import pandas as pd

from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

CONVERSIONS = {
    "log2": "values are taken as log2 and left as they are",
    "linear": "linear values x became log2(max(x, 0) + 1)",
    "counts": "read counts became log2(CPM + 1)",
    "ln": "natural logarithms became log2",
    "log10": "base-10 logarithms became log2",
}
FROM_ARRAY = "from_microarray"  # a key of DataFrame.attrs: these values are no counts, even if whole
_HIGHEST_LOG = 30
_SURELY_LINEAR = 100
_STRAYS = 0.001  # the share of values that may break either bound
_WAY_OUT = "Say what they are with --scale log2, linear or counts."
# HTSeq and STAR list the reads that belong to no gene among the genes.
_UNASSIGNED = ("__", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")


def to_log2(frame: pd.DataFrame, scale: str = "auto", source: str = "") -> pd.DataFrame:
    """Convert samples x genes to log2, and say what was done; `source` names the data in messages."""
    source = source or "The expression table"
    scale = detect_scale(frame, source) if scale == "auto" else scale
    converted = convert(frame, scale, source)
    log.info("%s: %s.", source, CONVERSIONS[scale])
    return converted


def looks_logged(values: np.ndarray) -> bool:
    """Whether nearly all values are small enough to be logarithms."""
    return bool(np.count_nonzero(values > _HIGHEST_LOG) <= _STRAYS * np.count_nonzero(~np.isnan(values)))


def detect_scale(frame: pd.DataFrame, source: str) -> str:
    """Tell log2, linear values and counts apart, or refuse to guess."""
    values = frame.to_numpy()
    n_values = values.size - np.count_nonzero(np.isnan(values))
    n_zeros = np.count_nonzero(values == 0)
    n_whole = np.count_nonzero(values == np.rint(values))
    may_be_counts = not (frame.attrs.get(FROM_ARRAY) or (values < 0).any())
    if may_be_counts and n_zeros and n_whole == n_values:
        return "counts"
    if looks_logged(values):
        return "log2"
    if np.count_nonzero(values > _SURELY_LINEAR) <= _STRAYS * n_values:
        raise UserError(
            f"{source}: values reach {np.nanmax(values):.4g}, too high for log2 but low for linear "
            f"intensities. {_WAY_OUT}"
        )
    refuse_mixed_scales(frame, "linear", source)
    if may_be_counts and n_whole == n_values:
        raise UserError(
            f"{source}: whole numbers with no zero among them may be read counts or rounded intensities. "
            f"{_WAY_OUT}"
        )
    # Estimated counts (RSEM, Salmon) are whole for most genes.
    mostly_whole = n_whole - n_zeros > 0.5 * (n_values - n_zeros)
    return "counts" if may_be_counts and n_zeros and mostly_whole else "linear"


def refuse_mixed_scales(frame: pd.DataFrame, scale: str, source: str) -> None:
    """Stop if some samples are plainly not on the scale that was detected."""
    values = frame.to_numpy()
    if scale == "log2":
        odd = (values > _SURELY_LINEAR).mean(axis=1) > 10 * _STRAYS
    else:
        odd = ~(values > _HIGHEST_LOG).any(axis=1)
        odd[odd] = (values[odd] % 1 > 0).mean(axis=1) > 0.5
    if odd.any():
        raise UserError(
            f"{source} seems to mix log2 and linear values: {examples(frame.index[odd])} differ from the "
            "other samples. Split the file, or state the scale of all samples with --scale."
        )


def convert(frame: pd.DataFrame, scale: str, source: str) -> pd.DataFrame:
    """Apply one of CONVERSIONS, to each sample on its own."""
    if scale not in CONVERSIONS:
        raise UserError(f"{source}: unknown scale '{scale}'. Choose auto, {', '.join(CONVERSIONS)}.")
    if np.isinf(frame.to_numpy()).any():
        row, gene = np.argwhere(np.isinf(frame.to_numpy()))[0]
        raise UserError(
            f"{source}: sample {frame.index[row]} has an infinite value for {frame.columns[gene]}, as the "
            "log of 0 gives. Take logs of x + 1, or leave such cells empty."
        )
    if scale == "log2":
        return frame
    if scale in ("ln", "log10"):
        return frame * float(np.log2(np.e if scale == "ln" else 10))
    values = np.maximum(frame.to_numpy(np.float64), 0)
    if scale == "counts":
        is_gene = ~frame.columns.astype(str).str.startswith(_UNASSIGNED)
        totals = np.sum(values, axis=1, keepdims=True, where=is_gene & ~np.isnan(values))
        values *= 1e6 / np.where(totals > 0, totals, 1)
    values += 1
    return pd.DataFrame(np.log2(values, out=values), frame.index, frame.columns, copy=False)
