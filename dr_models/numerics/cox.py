"""Cox regression with Efron's handling of ties, and Harrell's concordance."""

import math
from bisect import bisect_left, bisect_right, insort
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dr_models.errors import UserError
from dr_models.numerics.compiled import helper, kernel
from dr_models.numerics.tensors import takes_tensors

_MAX_STEPS = 100
_Z_TOLERANCE = 1e-8


def check_outcome(time: ArrayLike, event: ArrayLike, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Times as floats and events as booleans, or the reason why they are no survival outcome."""
    times, events = np.asarray(time, dtype=float), np.asarray(event)
    if not times.shape == events.shape == (n_samples,):
        raise UserError(
            f"There are {n_samples} samples, {times.size} times and {events.size} events. "
            "Give a samples x genes matrix, and one time and one event for each row."
        )
    if not (np.isfinite(times) & (times >= 0)).all():
        raise UserError("Some times are negative or missing. Correct them, or leave those samples out.")
    if not np.isin(events, (0, 1)).all():
        raise UserError("Code each event as 1 or True, and each censored sample as 0 or False.")
    if not events.any():
        raise UserError("There are no events: every sample is censored. Check how the events are coded.")
    return times, events.astype(bool)


class _RiskSets(NamedTuple):
    """Rows from the last time to the first, so that each death time's risk set is a leading slice."""

    order: np.ndarray
    first_death: np.ndarray  # the deaths at each time are order[first_death:end]
    end: np.ndarray


def _risk_sets(time: np.ndarray, event: np.ndarray) -> _RiskSets:
    order = np.lexsort((event, -time))
    death_times, counts = np.unique(-time[event], return_counts=True)
    end = np.searchsorted(-time[order], death_times, side="right")
    return _RiskSets(order[: end[-1]], end - counts, end)


@takes_tensors
def cox_wald(x: ArrayLike, time: ArrayLike, event: ArrayLike) -> pd.DataFrame:
    """One Cox model for each column of a samples x genes matrix: `beta`, `se`, Wald `z` and `p`.

    Rows are matched by position. A gene is fitted on the samples in which it is not missing.
    Its row is NaN if it has no finite estimate: it is constant, or orders the deaths perfectly.

    Parameters
    ----------
    x : Samples x genes; a DataFrame's columns name the result's rows.
    time : Each sample's time to the event, or to the last follow-up.
    event : 1 or True for an event, 0 or False if censored.
    """
    values = np.asarray(x, dtype=float)
    values = np.ascontiguousarray(values.reshape(len(values), -1))
    time, event = check_outcome(time, event, len(values))
    fits = _fit_columns(values, *_risk_sets(time, event))
    for gene in np.flatnonzero(~np.isfinite(values.sum(axis=0))):
        known = np.isfinite(values[:, gene])
        fits[gene] = np.nan
        if event[known].any():
            fits[gene] = _fit_columns(values[known, gene, None], *_risk_sets(time[known], event[known]))[0]
    beta, se = fits.T
    z = beta / se
    genes = x.columns if isinstance(x, pd.DataFrame) else None
    return pd.DataFrame({"beta": beta, "se": se, "z": z, "p": 2 * ndtr(-np.abs(z))}, index=genes)


@kernel()
def _fit_columns(x: np.ndarray, order: np.ndarray, first_death: np.ndarray, end: np.ndarray) -> np.ndarray:
    fits = np.full((x.shape[1], 2), np.nan)
    values, gap, weight = np.empty(len(order)), np.empty(len(order)), np.empty(len(order))
    rise = np.empty(len(end))
    for gene in range(x.shape[1]):
        for row in range(len(order)):
            values[row] = x[order[row], gene]
        # Turn the gene so that its coefficient is positive.
        for sign in (1.0, -1.0):
            observed = _measure_gaps(values, sign, first_death, end, gap, rise)
            expected, information = _moments(0.0, gap, rise, first_death, end, weight)
            if expected >= observed:
                break
        # With no gap at all, each death had the top value of its risk set and the likelihood has no maximum.
        if not observed > 0:
            continue
        beta, low, high = 0.0, 0.0, np.inf
        for _ in range(_MAX_STEPS):
            step = (expected - observed) / information
            if abs(step) * math.sqrt(information) < _Z_TOLERANCE:
                fits[gene, 0], fits[gene, 1] = sign * (beta + step), 1 / math.sqrt(information)
                break
            low, high = (beta, high) if step > 0 else (low, beta)
            beta = beta + step if low < beta + step < high else (low + high) / 2
            expected, information = _moments(beta, gap, rise, first_death, end, weight)
    return fits


@helper()
def _measure_gaps(
    values: np.ndarray,
    sign: float,
    first_death: np.ndarray,
    end: np.ndarray,
    gap: np.ndarray,
    rise: np.ndarray,
) -> float:
    """Fill `gap`, each row's distance below the top of the first risk set it joins, and that top's `rise`.

    Weights of exp(-beta * gap) cannot overflow, whatever the outliers. Returns the deaths' total gap.
    """
    top, start, observed = sign * values[0], 0, 0.0
    for time in range(len(end)):
        previous = top
        for row in range(start, end[time]):
            top = max(top, sign * values[row])
        for row in range(start, end[time]):
            gap[row] = top - sign * values[row]
            observed += gap[row] if row >= first_death[time] else 0.0
        rise[time], start = top - previous, end[time]
    return observed


@helper(fastmath={"contract"})
def _moments(
    beta: float,
    gap: np.ndarray,
    rise: np.ndarray,
    first_death: np.ndarray,
    end: np.ndarray,
    weight: np.ndarray,
) -> tuple[float, float]:
    """The mean and the variance of the gap in each death's risk set, summed over the deaths."""
    for row in range(len(gap)):
        weight[row] = _decay(beta * gap[row])
    s0, s1, s2, means, variances = 0.0, 0.0, 0.0, 0.0, 0.0
    start = 0
    for time in range(len(end)):
        up = rise[time]
        if up > 0:
            fade = math.exp(-beta * up)
            s0, s1, s2 = fade * s0, fade * (s1 + up * s0), fade * (s2 + up * (2 * s1 + up * s0))
        for row in range(start, first_death[time]):
            s0, s1, s2 = s0 + weight[row], s1 + weight[row] * gap[row], s2 + weight[row] * gap[row] ** 2
        d0, d1, d2 = 0.0, 0.0, 0.0
        for row in range(first_death[time], end[time]):
            d0, d1, d2 = d0 + weight[row], d1 + weight[row] * gap[row], d2 + weight[row] * gap[row] ** 2
        # Efron: tied deaths enter the risk set together, a fraction at a time.
        fraction = 1 / (end[time] - first_death[time])
        for _ in range(first_death[time], end[time]):
            s0, s1, s2 = s0 + fraction * d0, s1 + fraction * d1, s2 + fraction * d2
            inverse = 1 / s0
            means += s1 * inverse
            variances += s2 * inverse - (s1 * inverse) ** 2
        start = end[time]
    return means, variances


@helper(fastmath={"contract"})
def _decay(x: float) -> float:
    """exp(-x) for x >= 0, to within 1e-13. Unlike a call of `math.exp`, this vectorises."""
    small = min(x, 256.0) * (-1 / 256)
    series = 1.0
    for term in range(10, 0, -1):
        series = 1 + series * (small * (1 / term))
    return series**256


def cox_coefficients(x: np.ndarray, time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """One Cox model on all of a few columns. A slight ridge keeps separated data finite."""
    order, first_death, end = _risk_sets(time, event)
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    x = ((x - x.mean(axis=0)) / spread)[order]
    deaths = np.flatnonzero(event[order])
    start, stop = np.repeat(first_death, end - first_death), np.repeat(end, end - first_death)
    fraction = ((deaths + 1 - start) / (stop - start))[:, None]
    size, ridge = x.shape[1], 1e-5
    powers = np.column_stack([np.ones(len(x)), x, (x[:, :, None] * x[:, None]).reshape(len(x), -1)])

    beta, step, best = np.zeros(size), np.zeros(size), -np.inf
    for _ in range(_MAX_STEPS):
        trial = beta + step
        risk = x @ trial
        risk = np.maximum(risk - risk.max(), -600)
        running = np.vstack([np.zeros(powers.shape[1]), (np.exp(risk)[:, None] * powers).cumsum(axis=0)])
        sums = running[start] + fraction * (running[stop] - running[start])
        likelihood = risk[deaths].sum() - np.log(sums[:, 0]).sum() - ridge * (trial @ trial) / 2
        if likelihood < best or risk.min() == -600:
            step /= 2
            continue
        beta, best = trial, likelihood
        means, squares = np.hsplit(sums[:, 1:] / sums[:, :1], [size])
        information = squares.sum(axis=0).reshape(size, size) - means.T @ means + ridge * np.eye(size)
        step = np.linalg.solve(information, (x[deaths] - means).sum(axis=0) - ridge * beta)
        if np.abs(step).max() < 1e-5:
            break
    return (beta + step) / spread


def concordance(risk: np.ndarray, time: np.ndarray, event: np.ndarray) -> float:
    """Harrell's C, as R's `survival` counts it; NaN if no pair of samples can be compared.

    Two deaths at one time are no pair, a sample censored then outlives them, and equal risks count half.
    """
    order, first_death, end = _risk_sets(time, event)
    risks = risk[order].tolist()
    survivors: list[float] = []
    twice_concordant = pairs = 0
    for start, stop in zip(first_death.tolist(), end.tolist(), strict=True):
        for value in risks[len(survivors) : start]:
            insort(survivors, value)
        for value in risks[start:stop]:
            twice_concordant += bisect_left(survivors, value) + bisect_right(survivors, value)
        pairs += start * (stop - start)
    return twice_concordant / (2 * pairs) if pairs else math.nan
