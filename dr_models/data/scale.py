"""Telling what a study's values are, and bringing them to log2."""

import logging
import math

import numpy as np
import pandas as pd

from dr_models.data.formats.columns import are_genes
from dr_models.data.formats.quantifiers import summary_rows
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

CONVERSIONS = {
    "log2": "values are taken as log2 and left as they are",
    "linear": "linear values x became log2(max(x, 0) + 1)",
    "counts": "read counts became log2(CPM + 1)",
    "normalised": "TPM, FPKM or normalised counts x, at most a million a sample, became log2(x + 1)",
    "ln": "natural logarithms became log2",
    "log10": "base-10 logarithms became log2",
    "ratios": "values are ratios or centred by gene, and are left as they are unless all are positive",
}
SEQUENCING = ("counts", "normalised")  # the scales whose transcripts add up to their gene

# Keys of DataFrame.attrs.
FROM_ARRAY = "from_microarray"  # these values are no counts, even if whole
UNMAPPED = "unmapped_reads"  # for each sample, the sum of the rows that a map left out
KNOWN_SCALE = "known_scale"  # what these log2 values were made from, where that is no guess

_BASES = {"ln": math.e, "log10": 10.0}
_HIGHEST_LOG = 30
_SURELY_LINEAR = 100
_STRAYS = 0.001  # the share of values that may break either bound
_MILLION = 1e6
_GENOME_WIDE = 2000  # genes
_SAMPLES_TO_JUDGE = 15
_WAY_OUT = "Say what they are with --scale log2, linear or counts."


class DoubtfulScale(UserError):
    """The values do not show what they are."""


class UnknownUnits(DoubtfulScale):
    """They are on one scale, but it could be several."""


def to_log2(frame: pd.DataFrame, scale: str = "auto", source: str = "") -> pd.DataFrame:
    """Convert samples x genes to log2, and say what was done; `source` names the data in messages."""
    source = source or "The expression table"
    found = detect_scale(frame, source) if scale == "auto" else scale
    converted = convert(frame, found, source, is_guess=scale == "auto")
    log.info("%s: %s.", source, CONVERSIONS[found])
    return converted


def log_scale(base: float | None, source: str) -> str:
    """The scale of logarithms to this base; None is the natural one."""
    for scale, known in {"log2": 2.0, **_BASES}.items():
        if math.isclose(base or math.e, known, rel_tol=1e-6):
            return scale
    raise UserError(f"{source} holds logarithms to the base {base:g}. Save counts, or log2 values.")


def looks_logged(values: np.ndarray) -> bool:
    """Whether nearly all values are small enough to be logarithms."""
    return bool(np.count_nonzero(values > _HIGHEST_LOG) <= _STRAYS * np.count_nonzero(~np.isnan(values)))


def looks_unlogged(values: np.ndarray) -> np.ndarray:
    """For each sample, whether it has more high values than any logarithms do."""
    is_high = (values > _HIGHEST_LOG) & (values < np.inf)
    if not is_high.any():
        return np.zeros(len(values), bool)
    return ((is_high & (values > _SURELY_LINEAR)).mean(axis=1) > _STRAYS) | (
        is_high.mean(axis=1) > 10 * _STRAYS
    )


def negative_share(values: np.ndarray) -> np.ndarray:
    """Of each sample's measured values. It is near one half for ratios and centred values."""
    return (values < 0).sum(axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1)


def top_level(values: np.ndarray) -> float:
    """The value that one gene in a thousand exceeds, in a typical sample."""
    some = _some(values)
    return float(np.median(np.nanquantile(some[~np.isnan(some).all(axis=1)], 0.999, axis=1)))


def looks_shrunk(values: np.ndarray) -> bool:
    """Whether genome-wide logarithms are too low and too close together for log2, as ln and log10 are."""
    some = _some(values)
    if not len(some := some[(~np.isnan(some)).sum(axis=1) >= _GENOME_WIDE]):
        return False
    top, spread = top_level(some), np.median(np.nanstd(some, axis=1))
    # The log of a 16-bit scanner's highest value is 11.1. Single samples stray further than their median.
    return bool(top < 10 or (top < 11.2 and spread < (1.7 if len(some) >= 5 else 1.5)))


def detect_scale(frame: pd.DataFrame, source: str, recorded: str = "auto") -> str:
    """One of CONVERSIONS: what the file has `recorded` if the values allow it, or else what they show."""
    values = frame.to_numpy()
    # Two-channel series sometimes hold each channel's intensities.
    if recorded in ("counts", "log2") or (recorded == "ratios" and np.nanmedian(_some(values)) <= 3):
        return recorded
    n_values = values.size - np.count_nonzero(np.isnan(values))
    n_zeros, n_whole = np.count_nonzero(values == 0), np.count_nonzero(values == np.rint(values))
    may_be_reads = not (frame.attrs.get(FROM_ARRAY) or (values < 0).any())
    if may_be_reads and n_zeros and n_whole == n_values and not _are_rounded_logs(values):
        return "counts"
    if may_be_reads and n_zeros and np.allclose(np.nansum(_some(values), axis=1), 1e4, rtol=1e-4):
        return "counts"  # scanpy's and Seurat's 10,000 a sample, which are as low as logarithms
    if looks_logged(values):
        refuse_mixed_scales(frame, "log2", source)
        return recorded if recorded in _BASES else _base(values)
    refuse_mixed_scales(frame, "linear", source)
    if np.count_nonzero(values > _SURELY_LINEAR) <= _STRAYS * n_values:
        raise UnknownUnits(
            f"{source}: values reach {np.nanmax(values):.4g}, too high for log2 but low for linear "
            f"intensities. {_WAY_OUT}"
        )
    if not may_be_reads:
        return "linear"
    if n_whole == n_values:
        raise UnknownUnits(
            f"{source}: whole numbers with no zero among them may be read counts or rounded intensities. "
            f"{_WAY_OUT}"
        )
    # Estimated counts (RSEM, Salmon) are whole for most genes.
    if n_zeros and n_whole - n_zeros > 0.5 * (n_values - n_zeros):
        return "counts"
    if np.mean([_is_scaled_counts(sample) for sample in _some(values)]) > 0.5:
        return "counts"
    # An array may be floored at zero here and there, but its highest values saturate.
    tail = np.median(np.nanmax(some := _some(values), axis=1) / (np.nanquantile(some, 0.99, axis=1) + 1))
    is_sequenced = n_zeros > (0 if tail > 12 else 0.01 * n_values) and are_genes(
        list(map(str, frame.columns))
    )
    return "normalised" if is_sequenced or _is_per_million(_some(values), 0.002) else "linear"


def _some(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _SAMPLES_TO_JUDGE + 1].astype(np.float64)


def _are_rounded_logs(values: np.ndarray) -> bool:
    """Counts have a long tail: their highest is far more than eight times their mean."""
    highest = np.nanmax(values)
    return values.shape[1] >= 1000 and 8 <= highest <= min(_HIGHEST_LOG, 8 * np.nanmean(values))


def _is_scaled_counts(sample: np.ndarray) -> bool:
    """Counts that were divided by a size factor still rise in equal steps, of about 1."""
    steps = np.diff(np.unique(sample[sample >= 0])[:30])
    if not len(steps) or steps.min() < 0.2:
        return False
    multiples = steps[steps < 6 * steps.min()] / steps.min()
    return len(multiples) >= 8 and bool((np.abs(multiples - np.rint(multiples)) < 0.1).all())


def _is_per_million(linear: np.ndarray, tolerance: float) -> bool:
    return bool(abs(np.median(np.nansum(linear, axis=1)) / _MILLION - 1) < tolerance)


def _base(logs: np.ndarray) -> str:
    """log2, unless another base turns the values back into counts, or low ones into a million a sample."""
    from_zero = [sample for sample in _some(logs) if np.fmin.reduce(sample) == 0]
    are_low = np.nanmax(logs, initial=0) < math.log(_MILLION) and looks_shrunk(logs)
    for scale, base in _BASES.items():
        if 2 * sum(
            _is_scaled_counts(base ** sample.clip(max=_HIGHEST_LOG) - 1) for sample in from_zero
        ) > len(_some(logs)):
            return scale
        if are_low and _is_per_million(base ** logs.astype(float) - 1, 0.02):
            return scale
    return "log2"


def refuse_mixed_scales(frame: pd.DataFrame, scale: str, source: str) -> None:
    """Stop if some samples are plainly not on the scale that was detected."""
    values = frame.to_numpy()
    if scale in ("linear", *SEQUENCING):
        odd = ~(values > _HIGHEST_LOG).any(axis=1)
        odd[odd] = (values[odd] % 1 > 0).mean(axis=1) > 0.5
        if odd.any() and 2 * odd.sum() > len(odd) and (unlogged := looks_unlogged(values)).any():
            odd = unlogged  # name the few, not the many
    elif scale == "ratios":
        return
    else:
        odd = looks_unlogged(values)
    if odd.any():
        raise DoubtfulScale(
            f"{source} seems to mix log2 and linear values: {examples(frame.index[odd])} differ from the "
            "other samples. Correct or remove them, or state the scale of all samples with --scale."
        )
    highest, lowest = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    are_shares = (lowest >= 0) & (lowest < highest) & (highest <= 1) & (highest - lowest != 1)
    if are_shares.any() and (highest > 8).any() and values.shape[1] >= 20:
        raise DoubtfulScale(
            f"{source}: {examples(frame.index[are_shares])} lie between 0 and 1, as p-values do, and the "
            "other samples do not. Remove them, or state the scale of all samples with --scale."
        )
    if scale not in ("linear", *SEQUENCING) and (odd := _on_other_logs(values)).any():
        raise DoubtfulScale(
            f"{source}: {examples(frame.index[odd])} seem to be centred, or in ln or log10, unlike the other "
            "samples. Correct or remove them, or state the scale of all samples with --scale."
        )


def _on_other_logs(values: np.ndarray) -> np.ndarray:
    """Among samples of log2 intensities, those that are plainly none."""
    some = np.nan_to_num(values[:, :: values.shape[1] // _GENOME_WIDE + 1], posinf=0, neginf=0)
    if some.shape[1] < 100 or np.isnan(values).mean() > 0.2:
        return np.zeros(len(values), bool)
    tops, negative = np.quantile(some, 0.99, axis=1), (some < 0).mean(axis=1)
    if np.quantile(negative, 0.25) > 0.05 or (usual := np.quantile(tops, 0.75)) < 7:
        return np.zeros(len(values), bool)
    odd = (negative > 0.3) | ((tops < 0.45 * usual) & ((some == 0).mean(axis=1) < 0.7))
    for row in np.flatnonzero(~odd & (tops < 0.73 * usual)):
        odd[row] = looks_shrunk(values[row, None])
    return odd


def convert(frame: pd.DataFrame, scale: str, source: str, is_guess: bool = False) -> pd.DataFrame:
    """Apply one of CONVERSIONS, to each sample on its own."""
    if scale not in CONVERSIONS:
        raise UserError(f"{source}: unknown scale '{scale}'. Choose auto, {', '.join(CONVERSIONS)}.")
    if np.isinf(values := frame.to_numpy()).any():
        row, gene = np.argwhere(np.isinf(values))[0]
        raise UserError(
            f"{source}: sample {frame.index[row]} has an infinite value for {frame.columns[gene]}, as the "
            "log of 0 gives. Take logs of x + 1, or leave such cells empty."
        )
    if scale == "log2" and is_guess:
        return frame
    if scale in _BASES:
        values = values * math.log2(_BASES[scale])
    elif scale == "ratios":
        unlogged = ~(values < 0).any(axis=1, keepdims=True)
        values = np.where(unlogged, np.log2(np.where(values > 0, values, np.nan)), values)
    elif scale != "log2":
        values = np.maximum(values, 0, dtype=np.result_type(values.dtype, np.float32))
        if scale in SEQUENCING:
            totals = _library_sizes(frame, values)
            values *= _MILLION / (
                np.where(totals > 0, totals, 1) if scale == "counts" else totals.clip(_MILLION)
            )
        values += 1
        np.log2(values, out=values)
    converted = pd.DataFrame(values, frame.index, frame.columns, copy=False)
    converted.attrs[KNOWN_SCALE] = scale
    return converted


def _library_sizes(frame: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """Each sample's sum over all genes of its file, whichever of them a map has kept."""
    totals = values.sum(axis=1, dtype=np.float64)
    if (gaps := np.isnan(totals)).any():
        totals[gaps] = np.nansum(values[gaps], axis=1, dtype=np.float64)
    totals -= np.nansum(values[:, summary_rows(frame.columns)], axis=1, dtype=np.float64)
    unmapped = frame.attrs.get(UNMAPPED, {})
    return (totals + [unmapped.get(sample, 0.0) for sample in frame.index])[:, None]
