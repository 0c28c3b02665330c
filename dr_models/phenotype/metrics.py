"""Scores of predictions, in plain NumPy because a benchmark computes very many.

A prediction is the probability of class 1, a row of probabilities for three or more classes, or a value.
"""

import math

import numpy as np

from dr_models.phenotype.labels import is_continuous, varies

METRICS = ("mcc", "auroc", "ari", "one_minus_brier")
CONTINUOUS_METRICS = ("r", "spearman", "r2", "rmse")
TITLES = {
    **{"mcc": "MCC", "auroc": "AUROC", "ari": "ARI", "one_minus_brier": "1 - Brier", "accuracy": "accuracy"},
    **{
        "r": "Pearson's r",
        "spearman": "Spearman's rho",
        "r2": "R²",
        "rmse": "RMSE",
        "concordance": "Harrell's C",
    },
}
_ASSOCIATIONS = ("mcc", "auroc", "ari", "r", "spearman")  # which a difference between cohorts could fake
_DIGITS = 8  # probabilities that differ only by rounding error, as empty models' do, count as equal


def predicted_class(probability: np.ndarray) -> np.ndarray:
    """The likeliest; a tie goes to the first."""
    rounded = probability.round(_DIGITS)
    return (rounded > 0.5).astype(int) if probability.ndim == 1 else rounded.argmax(1)


def score(y: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
    """The METRICS, or the CONTINUOUS_METRICS, for an outcome that varies.

    With three or more classes, AUROC is the mean of each class against the rest, and the Brier score is
    half the sum over classes, as it is for two.
    """
    if is_continuous(y):
        error = float(np.mean((prediction - y) ** 2))
        return {
            "r": _correlation(y, prediction),
            "spearman": _correlation(_ranks(y), _ranks(prediction)),
            "r2": 1 - error / float(y.var()),
            "rmse": math.sqrt(error),
        }
    predicted, rounded = predicted_class(prediction), prediction.round(_DIGITS)
    if prediction.ndim == 1:
        auroc, brier = _auroc(y == 1, rounded), np.mean((prediction - y) ** 2)
    else:
        auroc = float(np.mean([_auroc(y == label, rounded[:, label]) for label in np.unique(y)]))
        brier = np.square(prediction - np.eye(prediction.shape[1])[y]).sum(1).mean() / 2
    return {
        "mcc": matthews(y, predicted),
        "auroc": auroc,
        "ari": _adjusted_rand(y, predicted),
        "one_minus_brier": float(1 - brier),
    }


def score_within(y: np.ndarray, prediction: np.ndarray, cohorts: np.ndarray | None) -> dict[str, float]:
    """As `score`, with the measures of association taken within each cohort and averaged by size."""
    scores = score(y, prediction)
    members = [] if cohorts is None else [cohorts == code for code in np.unique(cohorts)]
    if members := [rows for rows in members if varies(y[rows])]:
        each, sizes = [score(y[rows], prediction[rows]) for rows in members], np.sum(members, axis=1)
        for name in scores.keys() & _ASSOCIATIONS:
            scores[name] = float(np.average([found[name] for found in each], weights=sizes))
    return scores


def lead_metric(scores: dict[str, float]) -> str:
    """The one that models are compared and tested by."""
    return "mcc" if "mcc" in scores else "r"


def confusion(y: np.ndarray, predicted: np.ndarray, n_classes: int = 0) -> np.ndarray:
    """Counts, true x predicted."""
    size = n_classes or int(max(y.max(), predicted.max())) + 1
    return np.bincount(size * y + predicted, minlength=size**2).reshape(size, size)


def matthews(y: np.ndarray, predicted: np.ndarray) -> float:
    """Gorodkin's form, for any number of classes; 0 where only one is ever predicted."""
    table, total = confusion(y, predicted), len(y)
    truth, called = table.sum(1), table.sum(0)
    margins = int(total**2 - truth @ truth) * int(total**2 - called @ called)
    return int(total * table.trace() - truth @ called) / math.sqrt(margins) if margins else 0.0


def _auroc(is_positive: np.ndarray, values: np.ndarray) -> float:
    negatives = np.sort(values[~is_positive])
    beaten, reached = (negatives.searchsorted(values[is_positive], side) for side in ("left", "right"))
    return float((beaten + reached).mean() / (2 * len(negatives)))


def _adjusted_rand(y: np.ndarray, predicted: np.ndarray) -> float:
    table = confusion(y, predicted)
    in_both, in_truth, in_prediction = (
        int((counts * (counts - 1)).sum()) // 2 for counts in (table, table.sum(1), table.sum(0))
    )
    expected = in_truth * in_prediction / math.comb(len(y), 2)
    best = (in_truth + in_prediction) / 2
    return (in_both - expected) / (best - expected) if best != expected else 1.0


def _correlation(left: np.ndarray, right: np.ndarray) -> float:
    """0 where either side is constant."""
    return float(np.corrcoef(left, right)[0, 1]) if varies(left) and varies(right) else 0.0


def _ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
