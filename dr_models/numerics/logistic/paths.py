"""Stepping all folds of a design through a falling, geometric sequence of lambdas."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from dr_models.numerics.compiled import kernel
from dr_models.numerics.linear import LinearModel
from dr_models.numerics.logistic import screening
from dr_models.numerics.logistic.design import Design
from dr_models.numerics.logistic.dual import solve_dual
from dr_models.numerics.logistic.newton import (
    FULL,
    SOLVED,
    UNCONVERGED,
    Models,
    empty_models,
    extrapolate,
    solve,
)
from dr_models.numerics.logistic.screening import Screen, admit, release

_FIRST_SLOTS, _FIRST_ACTIVE = 200, 100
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

    def _solve(self, lam: float, tolerances: np.ndarray) -> int:
        raise NotImplementedError

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        raise NotImplementedError


def start_path(design: Design, l1_ratio: float, tol: float) -> Path:
    return _SparsePath(design, l1_ratio, tol) if l1_ratio > 0 else _RidgePath(design, tol)


class _SparsePath(Path):
    _steps: int  # since the last anchor
    _cost: int  # of that anchor and those steps
    _last_cost: int

    def __init__(self, design: Design, l1_ratio: float, tol: float) -> None:
        n_slots = min(len(design.features) + 1, _FIRST_SLOTS)
        super().__init__(design, empty_models(design.y, design.weights, n_slots, _FIRST_ACTIVE), tol)
        self._l1_ratio, self._screen = l1_ratio, screening.empty_screen(design)
        self._n_anchors, self._in_dual, self._lam = 0, False, np.inf
        self._set_anchor()

    def _solve(self, lam: float, tolerances: np.ndarray) -> int:
        # A new anchor pays as soon as one step costs more than the average since the last anchor.
        if self._last_cost * self._steps > self._cost:
            self._set_anchor()
        if self._in_dual:
            self.models.residual[:] *= lam / self._lam  # which leaves the coefficients as they are
        else:
            extrapolate(self.models, True)
        self._lam = lam
        problem = (lam * self._l1_ratio, lam * (1 - self._l1_ratio), tolerances)
        while (
            status := _solve_sparse(self._screen, self.design, self.models, self._in_dual or None, *problem)
        ) == FULL:
            self._grow()
        self._last_cost, self._screen.computed[0] = int(self._screen.computed[0]), 0
        self._cost += self._last_cost
        self._steps += 1
        return status

    def _set_anchor(self) -> None:
        screening.set_anchor(self._screen, self._n_anchors % 2, self.design, self.models)
        self._n_anchors += 1
        # Costs are in single gradients; the matrix product gets about six for the price of one.
        self._cost, self._last_cost, self._steps = 1000 + self.design.inverse_sd.size // 6, 0, 0

    def _grow(self) -> None:
        n_slots, most_active = self.models.beta.shape[1], self.models.factor.shape[1]
        if self._in_dual or self.models.n_active.max() < most_active:
            n_slots *= 2
        elif self._l1_ratio < 1 and most_active > 4 * len(self.design.y):
            self._in_dual = True
            return
        else:
            most_active = most_active * 3 // 2
        larger = empty_models(self.design.y, self.design.weights, n_slots, most_active)
        for new, old in zip(larger, self.models, strict=True):
            new[tuple(map(slice, old.shape))] = old
        self.models = larger

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        coef, used = np.zeros(len(self.design.features)), snapshot.feature >= 0
        coef[snapshot.feature[used]] = snapshot.beta[used]
        return coef


class _RidgePath(Path):
    """With more features than rows, ridge is solved on n columns that have the same Gram matrix."""

    def __init__(self, design: Design, tol: float) -> None:
        n_features, n_rows = design.centred.shape
        size = min(n_features, n_rows) + 1
        super().__init__(design, empty_models(design.y, design.weights, size, size), tol)
        self._in_row_space = n_features > n_rows
        self._centred = design.centred
        if tol < 1e-6 or not self._in_row_space:
            self._centred = design.features[:, design.rows] - design.mean[:, None]
        for columns, inverse_sd in zip(self.models.columns, design.inverse_sd, strict=True):
            scale = inverse_sd.astype(self._centred.dtype)[:, None]
            columns[1:] = _gram_root(self._centred, scale) if self._in_row_space else self._centred * scale
        self.models.feature[:, 1:], self.models.order[:] = np.arange(size - 1), np.arange(size)
        self.models.sign[:], self.models.n_active[:] = 1, size

    def _solve(self, lam: float, tolerances: np.ndarray) -> int:
        extrapolate(self.models, False)
        return _solve_ridge(self.design, self.models, lam, tolerances)

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        if not self._in_row_space:
            return snapshot.beta[1:]
        by_row = solve_triangular(self.models.columns[0, 1:], snapshot.beta[1:])
        return (
            self._centred @ (by_row - by_row.mean()).astype(self._centred.dtype) * self.design.inverse_sd[0]
        )


def _gram_root(centred: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Upper triangular R with R'R the rows' Gram matrix, summed in blocks that stay in the cache."""
    gram = np.zeros((centred.shape[1],) * 2)
    for start in range(0, len(centred), 2048):
        block = centred[start : start + 2048] * scale[start : start + 2048]
        gram += block.T @ block
    # Centred rows are linearly dependent, and rounding must not make the matrix indefinite.
    jitter = np.finfo(centred.dtype).eps * (np.trace(gram) + 1) / 16
    while True:
        try:
            return np.linalg.cholesky(gram + jitter * np.eye(len(gram)), upper=True)
        except np.linalg.LinAlgError:
            jitter *= 8


@kernel(fastmath=True)
def _solve_sparse(
    screen: Screen,
    design: Design,
    models: Models,
    in_dual: bool | None,
    l1: float,
    l2: float,
    tolerances: np.ndarray,
) -> int:
    """Where `in_dual` is None, numba spares itself the dual solver, which is slow to compile."""
    status = SOLVED
    for fold in range(len(tolerances)):
        violators = 1
        while violators:
            problem = (models, fold, design.y, design.weights[fold], l1, l2, tolerances[fold])
            outcome = solve(*problem) if in_dual is None else solve_dual(*problem)
            status = min(status, outcome)
            violators = FULL if outcome == FULL else admit(screen, design, models, fold, l1)
            if violators == FULL:
                return FULL
        release(screen, models, fold, l1)
    return status


@kernel(fastmath=True)
def _solve_ridge(design: Design, models: Models, lam: float, tolerances: np.ndarray) -> int:
    status = SOLVED
    for fold in range(len(tolerances)):
        status = min(status, solve(models, fold, design.y, design.weights[fold], 0.0, lam, tolerances[fold]))
    return status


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
