"""The nested cross-validation: whatever is fitted or tuned sees only a fold's training rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from dr_models.phenotype.folds import LEAVE_ONE_OUT, cohort_splits, outer_splits
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.penalties import WEIGHTED_RIDGE, Fitted
from dr_models.phenotype.ridge import fit_weighted_ridge

# Takes the training rows and the test rows, and gives each model's predictions for the test rows.
FitAndPredict = Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]


def cross_validate(
    fit_and_predict: FitAndPredict, scheme: str, labels: Labels, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The test rows of all folds, one after another, and each model's predictions for them."""
    is_across = scheme == LEAVE_ONE_OUT
    splits = cohort_splits(labels) if is_across else outer_splits(scheme, labels.y, labels.patients, rng)
    tested, predictions = [], defaultdict(list)
    for train, test in splits:
        tested.append(test)
        for name, prediction in fit_and_predict(train, test).items():
            predictions[name].append(prediction)
    return np.concatenate(tested), {name: np.concatenate(parts) for name, parts in predictions.items()}


class Learner:
    """Fits the models of these `penalties` on some rows of `x`. `paper` is for `fit_classifiers`."""

    def __init__(self, x: np.ndarray, penalties: Sequence[str], **paper: bool) -> None:
        self.x, self.penalties, self._paper = x, penalties, paper

    def fit(self, rows: np.ndarray, labels: Labels, rng: np.random.Generator) -> dict[str, Fitted]:
        """`labels` are those of the rows."""
        fitted = {}
        if papers := [name for name in self.penalties if name != WEIGHTED_RIDGE]:
            from dr_models.phenotype.classifiers import fit_classifiers  # numba is slow to import

            fitted = fit_classifiers(
                self._by_feature, rows, labels.y, labels.patients, papers, rng, **self._paper
            )
        if WEIGHTED_RIDGE in self.penalties:
            # A stream of its own, so that no model's folds depend on which others are fitted.
            model = fit_weighted_ridge(self.x, rows, labels, rng.spawn(1)[0])
            fitted[WEIGHTED_RIDGE] = Fitted(WEIGHTED_RIDGE, model)
        return fitted

    @cached_property
    def _by_feature(self) -> np.ndarray:
        from dr_models.numerics.logistic.design import by_feature

        return by_feature(self.x)
