"""The paper's penalised logistic classifiers of two classes, fitted on one training set."""

from collections.abc import Sequence

import numpy as np

from dr_models.numerics.linear import LinearModel
from dr_models.numerics.logistic.design import Design, make_design, on_own_scales
from dr_models.numerics.logistic.tuning import cross_validate, fit_unpenalised, lambda_sequence
from dr_models.phenotype.folds import stratified_splits
from dr_models.phenotype.penalties import L1_RATIOS, SELECTED, Fitted

INNER_FOLDS = 10
# glmnet ends the ridge path where the held-out deviance is usually still falling.
RIDGE_RATIO = 1e-6


def fit_classifiers(
    features: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    patients: np.ndarray,
    penalties: Sequence[str],
    rng: np.random.Generator,
    as_published: bool = False,
    scale_ridge: bool = True,
) -> dict[str, Fitted]:
    """One classifier for each penalty and for SELECTED, from these `rows` of what `by_feature` made.

    `y` and `patients` are those of the rows. `as_published` follows glmnet's own paths to their ends.
    Without `scale_ridge`, the ridge takes the features as they are, and does not standardise them.
    """
    fitted = {}
    if "none" in penalties:
        fitted["none"] = Fitted("none", _fit_most_variable(features, rows, y))
    if tuned := [penalty for penalty in L1_RATIOS if penalty in penalties]:
        splits = stratified_splits(y, patients, INNER_FOLDS, rng)
        splits = [(train, test) for train, test in splits if 0 < y[train].sum() < len(train)]
        # With one patient a class nothing can be held out, and the weakest penalty wins.
        design = make_design(features, rows, y, splits or [(np.arange(len(y)),) * 2])
        for penalty in tuned:
            is_scaled = scale_ridge or penalty != "ridge"
            fitted[penalty] = tune(design if is_scaled else on_own_scales(design), penalty, as_published)
        fitted[SELECTED] = min((fitted[name] for name in tuned), key=lambda fit: round(fit.deviance, 6))
    return fitted


def compile_solver(penalties: Sequence[str]) -> None:
    """Fit a toy, after which any process finds the compiled code that these penalties need."""
    rng, rows = np.random.default_rng(0), np.arange(4)
    fit_classifiers(rng.random((2, 4)), rows, rows % 2, rows, penalties, rng)


def tune(design: Design, penalty: str, as_published: bool = False) -> Fitted:
    ratio = RIDGE_RATIO if penalty == "ridge" and not as_published else None
    lambdas = lambda_sequence(design, L1_RATIOS[penalty], ratio=ratio)
    give_up = np.inf if as_published else hopeless_rise(len(design.y))
    curve = cross_validate(design, L1_RATIOS[penalty], lambdas, give_up=give_up)
    best = curve.best
    return Fitted(penalty, curve.model(best), float(curve.lambdas[best]), float(curve.deviance[best]))


def hopeless_rise(n_samples: int) -> float:
    """A path is left once its mean held-out deviance has climbed this far above its lowest point.

    A large study needs less: its curve is smooth, and the far end of its path is costly.
    """
    return min(0.25, 50 / n_samples)


def _fit_most_variable(features: np.ndarray, rows: np.ndarray, y: np.ndarray) -> LinearModel:
    """No penalty, on the predictors of largest median absolute deviation: as many terms as samples."""
    values = features.astype(np.float32).take(rows, axis=1)
    values -= _sort_for_median(values)[:, None]
    chosen = np.argsort(-_sort_for_median(np.abs(values, out=values)), kind="stable")[: len(rows) - 1]
    model = fit_unpenalised(make_design(features[chosen], rows, y, []))
    coef = np.zeros(len(features))
    coef[chosen] = model.coef
    return LinearModel(coef, model.intercept)


def _sort_for_median(values: np.ndarray) -> np.ndarray:
    """Each row's median. Sorting short rows in place is several times faster than np.median."""
    values.sort(axis=1)
    return (values[:, (values.shape[1] - 1) // 2] + values[:, values.shape[1] // 2]) / 2
