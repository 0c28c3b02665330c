"""Scores of binary predictions, in plain NumPy because a benchmark computes very many."""

import math

import numpy as np

METRICS = ("mcc", "auroc", "ari", "one_minus_brier")
_DIGITS = 8  # probabilities that differ only by rounding error, as empty models' do, count as equal


def predicted_class(probability: np.ndarray) -> np.ndarray:
    """1 above one half; a tie goes to class 0."""
    return (probability.round(_DIGITS) > 0.5).astype(int)


def score(y: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    """All METRICS for labels of 0 and 1, of which both must occur."""
    predicted, rounded = predicted_class(probability), probability.round(_DIGITS)
    negatives, positives = np.sort(rounded[y == 0]), rounded[y == 1]
    beaten, reached = (negatives.searchsorted(positives, side) for side in ("left", "right"))
    return {
        "mcc": matthews(y, predicted),
        "auroc": float((beaten + reached).mean() / (2 * len(negatives))),
        "ari": _adjusted_rand(y, predicted),
        "one_minus_brier": float(1 - np.mean((probability - y) ** 2)),
    }


def matthews(y: np.ndarray, predicted: np.ndarray) -> float:
    """0 where only one class is ever predicted."""
    tn, fp, fn, tp = np.bincount(2 * y + predicted, minlength=4).tolist()
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return (tp * tn - fp * fn) / math.sqrt(margins) if margins else 0.0


def _adjusted_rand(y: np.ndarray, predicted: np.ndarray) -> float:
    in_both, in_truth, in_prediction = (
        sum(math.comb(count, 2) for count in np.bincount(groups).tolist())
        for groups in (2 * y + predicted, y, predicted)
    )
    expected = in_truth * in_prediction / math.comb(len(y), 2)
    best = (in_truth + in_prediction) / 2
    return (in_both - expected) / (best - expected) if best != expected else 1.0
