"""The scikit-learn face of the solver."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dr_models.errors import UserError
from dr_models.numerics.logistic.design import Split, by_feature, make_design
from dr_models.numerics.logistic.tuning import DEFAULT_TOL, cross_validate, lambda_sequence
from dr_models.numerics.tensors import takes_tensors


class LogisticPathCV(ClassifierMixin, BaseEstimator):
    """Binary logistic regression along glmnet's path of penalties, chosen by cross-validated deviance.

    Minimises the mean negative log-likelihood + lambda (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2), with b
    the coefficients of standardised features. Predictions use `lambda_min_`.

    Parameters
    ----------
    l1_ratio : 1 for the lasso, 0 for ridge.
    cv : a number of stratified folds, a splitter, or pairs of training and held-out rows.
    tol : the largest violation of the optimality conditions left in a fold, over all features. It shrinks
        in step with lambdas below 0.01, and the returned coefficients are held to a hundredth of it.
    n_lambdas, lambda_min_ratio : the path's length, and its last lambda over its first. The default is
        0.01 with more features than samples, and 1e-4 otherwise.

    Attributes
    ----------
    lambdas_, coef_path_, intercept_path_ : the path, on the features' own scale.
    cv_deviance_, cv_deviance_se_ : mean held-out deviance at each lambda, and its standard error.
    lambda_min_, lambda_1se_ : the lambda of least deviance, and the largest within a standard error of it.
    coef_, intercept_ : the model at `lambda_min_`.
    """

    def __init__(
        self,
        l1_ratio: float = 1.0,
        cv: Any = 10,
        tol: float = DEFAULT_TOL,
        n_lambdas: int = 100,
        lambda_min_ratio: float | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.tol = tol
        self.n_lambdas = n_lambdas
        self.lambda_min_ratio = lambda_min_ratio

    @takes_tensors
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` goes to a splitter that needs it."""
        self._check_parameters()
        x, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        self.classes_, target = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise UserError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)."
            )
        design = make_design(by_feature(x), np.arange(len(x)), target, self._splits(x, target, groups))
        lambdas = lambda_sequence(design, self.l1_ratio, self.n_lambdas, self.lambda_min_ratio)
        curve = cross_validate(design, float(self.l1_ratio), lambdas, self.tol)
        models = [curve.model(index) for index in range(len(curve.lambdas))]
        self.lambdas_ = curve.lambdas
        self.coef_path_ = np.array([model.coef for model in models])
        self.intercept_path_ = np.array([model.intercept for model in models])
        self.cv_deviance_, self.cv_deviance_se_ = curve.deviance, curve.standard_error
        self.lambda_min_, self.lambda_1se_ = curve.lambdas[[curve.best, curve.within_one_error]].tolist()
        self.coef_, self.intercept_ = self.coef_path_[[curve.best]], self.intercept_path_[[curve.best]]
        return self

    @takes_tensors
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_[0]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def _check_parameters(self) -> None:
        if not 0 <= self.l1_ratio <= 1:
            raise UserError(f"l1_ratio is {self.l1_ratio}. Give a number from 0 (ridge) to 1 (lasso).")
        if not self.tol > 0 or self.n_lambdas < 1:
            raise UserError(f"tol ({self.tol}) and n_lambdas ({self.n_lambdas}) must both be above 0.")
        if self.lambda_min_ratio is not None and not 0 < self.lambda_min_ratio < 1:
            raise UserError(f"lambda_min_ratio is {self.lambda_min_ratio}. Give a number between 0 and 1.")

    def _splits(self, x: np.ndarray, target: np.ndarray, groups: ArrayLike | None) -> list[Split]:
        cv = self.cv
        if isinstance(cv, int | np.integer):  # a small study has fewer samples in a class than folds
            cv = min(cv, max(np.bincount(target).max(), 2))
        rows = np.arange(len(x))
        splits = [
            (rows[a], rows[b]) for a, b in check_cv(cv, target, classifier=True).split(x, target, groups)
        ]
        if not splits or any(len(set(target[train])) < 2 or not len(test) for train, test in splits):
            raise UserError(
                "Each fold of cv must train on both classes and hold some samples out. "
                "Use stratified folds, with at least 2 samples in each class."
            )
        return splits

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
