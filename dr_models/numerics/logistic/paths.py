"""Stepping all folds of a design through a falling, geometric sequence of lambdas."""

import warnings
from typing import NamedTuple

import numpy as np

from dr_models.numerics.compiled import kernel
from dr_models.numerics.linear import LinearModel
from dr_models.numerics.logistic.design import Design
from dr_models.numerics.logistic.newton import (
    UNCONVERGED,
    Models,
    empty_models,
)

_LARGEST_LOG_ODDS = float(np.log(1e5 - 1))  # cv.glmnet keeps probabilities 1e-5 away from 0 and 1


class Snapshot(NamedTuple):
    """Fold 0 at one lambda: cheap to take, and turned into a LinearModel only if it is wanted."""

    feature: np.ndarray
    beta: np.ndarray


class Path:
    """The solver's state. Call `step` with each lambda in turn."""

    def __init__(self, design: Design, models: Models, tol: float) -> None:
        self.design, self.models, self._tol = design, models, tol
        self._started = False

    def step(self, lam: float) -> np.ndarray:
        """Solve every fold at `lam`, and return each one's deviance summed over its scored rows."""
        # The folds only rank the lambdas. Fold 0 is the model that users get, so it is held to more.
        tolerances = np.full(len(self.design.weights), max(self._tol * min(1, 100 * lam), 1e-13))
        tolerances[0] = max(tolerances[0] / 100, 1e-13)
        if self._solve(lam, tolerances) == UNCONVERGED:
            warnings.warn(f"Logistic regression did not converge at lambda {lam:.3g}.", stacklevel=2)
        if not self._started:  # the jump from the empty model says nothing about the path's direction
            self.models.previous[:], self._started = self.models.beta, True
        return _deviances(self.models.eta, self.design.y, self.design.scored)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.models.feature[0].copy(), self.models.beta[0].copy())

    def model(self, snapshot: Snapshot) -> LinearModel:
        coef = self._standardised_coef(snapshot) * self.design.inverse_sd[0]
        return LinearModel(coef, float(snapshot.beta[0] - coef @ self.design.mean))

    def balanced_residuals(self) -> np.ndarray:
        """Residuals that sum to zero, and so take no notice of how the features were centred."""
        return self.models.residual - self.design.weights * self.models.residual.sum(1, keepdims=True)

    def _enlarge(self, n_slots: int, most_active: int) -> None:
        larger = empty_models(self.design.y, self.design.weights, n_slots, most_active)
        for new, old in zip(larger, self.models, strict=True):
            new[tuple(map(slice, old.shape))] = old
        self.models = larger

    def _solve(self, lam: float, tolerances: np.ndarray) -> int:
        raise NotImplementedError

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        raise NotImplementedError


@kernel(fastmath=True)
def _deviances(eta: np.ndarray, y: np.ndarray, scored: np.ndarray) -> np.ndarray:
    totals = np.empty(len(eta))
    for fold in range(len(eta)):
        totals[fold] = 0.0
        for i in range(len(y)):
            if scored[fold, i]:
                wrong = min(max(eta[fold, i] * (1 - 2 * y[i]), -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)
                totals[fold] += 2 * scored[fold, i] * np.log1p(np.exp(wrong))
    return totals
