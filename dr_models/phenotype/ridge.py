"""The weighted ridge as a model of classes or of a continuous outcome, calibrated on held-out scores."""

from typing import NamedTuple

import numpy as np

from dr_models.numerics.linear import LinearModel, fit_softmax
from dr_models.numerics.weighted_ridge import RidgeFit, fit_ridges, gather
from dr_models.phenotype.folds import stratified_splits
from dr_models.phenotype.labels import Labels, varies

INNER_FOLDS = 5
_ENOUGH_HELD_OUT = 400  # to calibrate on, so a large study needs only some of its inner folds
# A handful of held-out scores say little, so the calibration has priors. They were chosen on public studies.
_SLOPE_PRIOR = (2.0, 4.0)  # strength and mode; in training, a class scores 1/2 above the others
_OFFSET_SD = 0.05  # in logits, so only a large study moves the cut
_COVARIATE_SD = 1.0  # in logits for a standard deviation, or in standard deviations of the outcome
_ABSENT = -30.0  # the logit of a class that the training rows lack


class _Scorer(NamedTuple):
    """Scores whose scale means the same in every training set."""

    columns: np.ndarray
    coef: np.ndarray  # those columns x classes; one column for a continuous outcome
    intercept: np.ndarray

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return gather(x, rows, self.columns) @ self.coef + self.intercept


def fit_weighted_ridge(
    x: np.ndarray,
    rows: np.ndarray,
    labels: Labels,
    rng: np.random.Generator,
    covariates: np.ndarray | None = None,
) -> LinearModel:
    """From these `rows` of `x`, which `labels` and the standardised `covariates` describe.

    Probabilities are those for classes of equal size. The covariates' coefficients follow the features'.
    """
    covariates = np.empty((len(rows), 0)) if covariates is None else covariates
    splits = stratified_splits(labels.y, labels.patients, INNER_FOLDS, rng)
    splits = splits[: -(-_ENOUGH_HELD_OUT * INNER_FOLDS // len(rows))]
    splits = [(train, test) for train, test in splits if _can_score(labels, train, test)]
    subsets = [np.arange(len(rows)), *(train for train, _ in splits)]
    # Genes are weighted by what they say within a cohort, and beyond the covariates.
    fits = fit_ridges(x, rows, labels.targets(), np.hstack([labels.cohort_columns(), covariates]), subsets)
    scorer, *inner = (_scorer(fit, labels.take(subset)) for fit, subset in zip(fits, subsets, strict=True))

    # Rows that no inner fold held out have no score; they still tell of the covariates.
    scores, is_scored = np.zeros((len(rows), len(scorer.intercept))), np.zeros(len(rows), bool)
    for each, (_, test) in zip(inner, splits, strict=True):
        scores[test], is_scored[test] = each(x, rows[test]), True
    used = np.flatnonzero(is_scored) if is_scored.any() else subsets[0]
    slope, offsets, effects = _calibrate(scores[used], covariates[used], labels, used)
    coef = np.zeros((x.shape[1], len(offsets)))
    coef[scorer.columns] = slope * scorer.coef
    return _model(np.vstack([coef, effects]), slope * scorer.intercept + offsets, labels)


def fit_covariates(covariates: np.ndarray, labels: Labels) -> LinearModel:
    """What `fit_weighted_ridge` would make of the standardised covariates without any expression."""
    no_scores = np.zeros((len(covariates), labels.n_classes or 1))
    _, offsets, effects = _calibrate(no_scores, covariates, labels, np.arange(len(covariates)))
    return _model(effects, offsets, labels)


def _can_score(labels: Labels, train: np.ndarray, test: np.ndarray) -> bool:
    return varies(labels.y[train]) and bool(
        not labels.n_classes or np.isin(labels.y[test], labels.y[train]).any()
    )


def _scorer(fit: RidgeFit, labels: Labels) -> _Scorer:
    if not labels.n_classes:  # the least-squares line from the fitted values to the centred outcome
        fitted = fit.fitted[:, 0] - fit.fitted.mean()
        slope = fitted @ labels.y / (fitted @ fitted or 1)
        return _Scorer(fit.columns, slope * fit.coef, -slope * fit.fitted.mean(0))
    # The nearest class mean wins, whatever the classes' sizes; two classes are cut midway.
    members = np.eye(labels.n_classes)[labels.y]
    is_present = members.any(0)
    means = members.T @ fit.fitted / np.maximum(members.sum(0), 1)[:, None]
    centre = means[is_present].mean(0)
    means = np.where(is_present[:, None], means - centre, 0)
    squares, n_present = np.square(means).sum(1), is_present.sum()
    gap = 2 * squares.sum() / max(n_present - 1, 1) or 1.0  # the mean squared distance between two classes
    return _Scorer(fit.columns, fit.coef @ means.T / gap, -(means @ centre + squares / 2) / gap)


def _calibrate(
    scores: np.ndarray, covariates: np.ndarray, labels: Labels, used: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The scores' slope, each class's offset and the covariates' effects, from the `used` rows."""
    if not labels.n_classes:
        slope, effects = _calibrate_values(
            scores[:, 0], covariates, labels.y[used] - labels.y.mean(), labels.y.std()
        )
        return slope, labels.y.mean(keepdims=True), effects[:, None]
    held_out, n_classes = labels.take(used), labels.n_classes
    inputs = np.column_stack([np.ones(len(used)), covariates])
    by_class = np.einsum("ij,kl->ikjl", inputs, np.eye(n_classes)).reshape(len(used), n_classes, -1)
    # With covariates the offsets must also move the cut from their mean to between the classes.
    prior_sd = np.repeat([_COVARIATE_SD if covariates.size else _OFFSET_SD] * inputs.shape[1], n_classes)
    beta = fit_softmax(
        np.dstack([scores, by_class]), held_out.y, held_out.balancing_weights(), prior_sd, _SLOPE_PRIOR
    )
    others = beta[1:].reshape(-1, n_classes)
    return beta[0], others[0], others[1:]


def _calibrate_values(
    scores: np.ndarray, covariates: np.ndarray, centred: np.ndarray, spread: float
) -> tuple[float, np.ndarray]:
    """Least squares, with a light ridge on the covariates and a gamma prior about 1 on the slope."""
    gram = covariates.T @ covariates + np.eye(covariates.shape[1]) / _COVARIATE_SD**2
    of_scores, of_outcome = np.linalg.solve(gram, covariates.T @ np.column_stack([scores, centred])).T
    rest, prior = scores - covariates @ of_scores, _SLOPE_PRIOR[0] * spread**2
    # The positive root of: squares * slope = products + prior * (1 / slope - 1).
    squares, linear = rest @ scores, rest @ centred - prior
    slope = 2 * prior / (np.sqrt(linear**2 + 4 * squares * prior) - linear) if prior else 0.0
    return slope, of_outcome - slope * of_scores


def _model(coef: np.ndarray, intercept: np.ndarray, labels: Labels) -> LinearModel:
    if not labels.n_classes:
        return LinearModel(coef[:, 0], float(intercept[0]), continuous=True)
    intercept = np.where(np.bincount(labels.y, minlength=labels.n_classes) > 0, intercept, _ABSENT)
    if labels.n_classes == 2:
        return LinearModel(coef[:, 1] - coef[:, 0], float(intercept[1] - intercept[0]))
    return LinearModel(coef, intercept)
