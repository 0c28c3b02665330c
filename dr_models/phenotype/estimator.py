"""The weighted ridge as a scikit-learn classifier."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dr_models import checks
from dr_models.errors import UserError
from dr_models.numerics.linear import by_class, probabilities
from dr_models.numerics.tensors import takes_tensors
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.ridge import fit_weighted_ridge

_MANY_FEATURES = 2000  # more than an encoder has latents


class WeightedRidgeClassifier(ClassifierMixin, BaseEstimator):
    """A ridge on features weighted by their t statistics, for few samples of two or more classes.

    Give it log2 expression that is not standardised by gene. Nothing is tuned. Probabilities are calibrated
    on held-out scores, for classes of equal size.

    Parameters
    ----------
    center_samples : Subtract each sample's mean over the features. "auto" does so from 2,000 features on.
    random_state : Seeds the folds of the calibration.

    Attributes
    ----------
    coef_, intercept_ : On the features' own scale; one row for two classes, and otherwise one a class.
    """

    def __init__(self, center_samples: bool | str = "auto", random_state: int | None = 0) -> None:
        self.center_samples = center_samples
        self.random_state = random_state

    @takes_tensors
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names each sample's patient, so that the calibration holds whole patients out."""
        checks.choice("center_samples", self.center_samples, ("auto", True, False))
        x, labels = validate_data(self, X, y, dtype=[np.float64, np.float32], order="C")
        check_classification_targets(labels)
        check_consistent_length(x, groups)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("WeightedRidgeClassifier needs at least 2 classes, but y has 1 class.")
        rows = np.arange(len(x))
        patients = rows if groups is None else pd.factorize(np.asarray(groups))[0]
        centres = x.shape[1] >= _MANY_FEATURES if self.center_samples == "auto" else self.center_samples
        x = x - x.mean(1, keepdims=True) if centres else x
        rng = np.random.default_rng(
            self.random_state
            if isinstance(self.random_state, int)
            else check_random_state(self.random_state).randint(2**31)
        )
        model = fit_weighted_ridge(x, rows, Labels(codes, patients), rng)
        # Centring the coefficients has the same effect as centring each new sample.
        self.coef_ = np.atleast_2d((model.coef - model.coef.mean(0) if centres else model.coef).T)
        self.intercept_ = np.atleast_1d(model.intercept)
        return self

    @takes_tensors
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log-odds of the second of two classes, or each class's logit."""
        check_is_fitted(self)
        scores = validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return by_class(probabilities(self.decision_function(X)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        chosen = self.predict_proba(X).argmax(1)
        return self.classes_[chosen]
