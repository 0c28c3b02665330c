"""The paths of the lasso and the elastic net, on a working set of features."""

import numpy as np

from dr_models.numerics.compiled import kernel
from dr_models.numerics.logistic import screening
from dr_models.numerics.logistic.design import Design
from dr_models.numerics.logistic.dual import solve_dual
from dr_models.numerics.logistic.newton import FULL, SOLVED, Models, empty_models, extrapolate, solve
from dr_models.numerics.logistic.paths import Path, Snapshot
from dr_models.numerics.logistic.screening import Screen, admit, release

_FIRST_SLOTS, _FIRST_ACTIVE = 200, 100


class SparsePath(Path):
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
        screening.set_anchor(self._screen, self._n_anchors % 2, self.design, self.balanced_residuals())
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
        self._enlarge(n_slots, most_active)

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        coef, used = np.zeros(len(self.design.features)), snapshot.feature >= 0
        coef[snapshot.feature[used]] = snapshot.beta[used]
        return coef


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
