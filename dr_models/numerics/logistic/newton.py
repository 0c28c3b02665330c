"""An active-set Newton method for one fold on its working set of features.

Along a path the Hessian changes slowly. So its Cholesky factor is kept from one lambda to the next, updated
as features enter and leave, and used to precondition conjugate gradients until renewing it is cheaper.
"""

from typing import NamedTuple

import numpy as np

from dr_models.numerics.compiled import helper, kernel
from dr_models.numerics.logistic.algebra import (
    LEAST_PIVOT,
    add_scaled,
    delete_column,
    dot,
    factorise,
    solve_lower,
    solve_upper,
)

FREE, INTERCEPT = -1, -2  # in `Models.feature`; the intercept has slot 0
SOLVED, FULL, UNCONVERGED = 0, -1, -2  # FULL: the arrays must grow before the work can go on
_MAX_STEPS = 2000
_OUTDATED = 1 << 30
_LEAST_CURVATURE = 1e-12


class Models(NamedTuple):
    """The models of all folds, which are every array's first axis. Each working feature has a slot."""

    columns: np.ndarray  # slots x rows, standardised on the fold's training rows
    feature: np.ndarray  # by slot
    beta: np.ndarray
    previous: np.ndarray  # beta at the lambda before
    sign: np.ndarray  # that an active coefficient must keep; 0 for inactive ones
    gradient: np.ndarray  # of the log-likelihood
    order: np.ndarray  # the active slots, as the factor has them
    factor: np.ndarray
    factor_weights: np.ndarray  # the rows' curvature when the factor was made
    factor_ridge: np.ndarray
    wasted_steps: np.ndarray  # since then
    n_active: np.ndarray
    eta: np.ndarray  # log-odds of every row
    residual: np.ndarray  # weight x (y - probability)


def empty_models(y: np.ndarray, weights: np.ndarray, n_slots: int, most_active: int) -> Models:
    """Intercept-only models, with this much room; the intercept takes one place of each kind."""
    n_folds, n_rows = weights.shape
    by_slot = (n_folds, n_slots)
    share = (weights @ y)[:, None]
    models = Models(
        columns=np.empty((*by_slot, n_rows)),
        feature=np.full(by_slot, FREE),
        beta=np.zeros(by_slot),
        previous=np.zeros(by_slot),
        sign=np.zeros(by_slot),
        gradient=np.zeros(by_slot),
        order=np.zeros(by_slot, np.int64),
        factor=np.empty((n_folds, most_active, most_active)),
        factor_weights=weights * share * (1 - share),
        factor_ridge=np.zeros(n_folds),
        wasted_steps=np.full(n_folds, _OUTDATED),
        n_active=np.ones(n_folds, np.int64),
        eta=np.zeros_like(weights),
        residual=weights * (y - share),
    )
    models.columns[:, 0], models.feature[:, 0], models.sign[:, 0] = 1, INTERCEPT, 1
    models.beta[:, :1] = models.previous[:, :1] = np.log(share / (1 - share))
    models.factor[:, 0, :1] = np.sqrt(share * (1 - share))
    return models


@kernel(fastmath=True)
def extrapolate(models: Models, sparse: bool) -> None:
    """Repeat the last move along the path, as a start for the next lambda."""
    for fold in range(len(models.beta)):
        beta, previous = models.beta[fold], models.previous[fold]
        for slot in range(len(beta)):
            beta[slot], previous[slot] = 2 * beta[slot] - previous[slot], beta[slot]
        for position in range(models.n_active[fold] - 1, 0, -1):
            slot = models.order[fold, position]
            if sparse and beta[slot] * models.sign[fold, slot] <= 0:
                _deactivate(models, fold, position)
        for slot in range(len(beta)):
            if models.sign[fold, slot] == 0:
                beta[slot] = 0


@helper(fastmath=True)
def solve(
    models: Models, fold: int, y: np.ndarray, weights: np.ndarray, l1: float, l2: float, tol: float
) -> int:
    """Step until no optimality condition in the working set is off by more than `tol`."""
    eta, residual = models.eta[fold], models.residual[fold]
    n_slots = models.beta.shape[1]
    curvature, change = np.empty(len(y)), np.empty(len(y))
    slope, newton, last_slope = np.empty(n_slots), np.empty(n_slots), np.empty(n_slots)
    direction = np.empty(n_slots)
    for position in range(models.n_active[fold]):
        direction[position] = models.beta[fold, models.order[fold, position]]
    _combine(models, fold, direction, eta)
    last_gain = 0.0  # 0 restarts the conjugate gradients
    for step in range(_MAX_STEPS):
        for i in range(len(y)):
            probability = 1 / (1 + np.exp(min(-eta[i], 500.0)))
            residual[i] = weights[i] * (y[i] - probability)
            curvature[i] = weights[i] * max(probability * (1 - probability), _LEAST_CURVATURE)
        for slot in range(n_slots):
            if models.feature[fold, slot] != FREE:
                models.gradient[fold, slot] = dot(models.columns[fold, slot], residual)
        worst = _slopes(models, fold, l1, l2, slope)
        # Renewing costs about as much as one step for every ten active features.
        if worst > tol and models.wasted_steps[fold] > 1 + models.n_active[fold] // 10:
            _renew_factor(models, fold, curvature, l2)
            last_gain = 0.0
        # A copy of an active feature is off by just as much as that one, and stays out.
        if _activate_violators(models, fold, l1 + 1.001 * max(tol, worst), change, newton):
            if models.n_active[fold] == models.factor.shape[1]:
                return FULL
            last_gain = 0.0
        elif worst <= tol:
            return SOLVED
        _newton_direction(models, fold, l1, l2, slope, newton)
        size = models.n_active[fold]
        gain, momentum = dot(newton[:size], slope), 0.0
        if last_gain > 0:
            models.wasted_steps[fold] += 1 + step // 8
            momentum = max((gain - dot(newton[:size], last_slope)) / last_gain, 0.0)
            if gain + momentum * dot(direction[:size], slope) <= 0:
                momentum = 0.0
        for position in range(size):
            direction[position] = newton[position] + (momentum * direction[position] if momentum else 0.0)
            last_slope[position] = slope[position]
        _combine(models, fold, direction, change)
        length = _step_length(direction[:size], slope, change, curvature, l2)
        last_gain = 0.0 if _move(models, fold, direction, change, length, l1 > 0) else gain
    return UNCONVERGED


@helper(fastmath=True)
def _combine(models: Models, fold: int, amounts: np.ndarray, out: np.ndarray) -> None:
    """The sum of the active columns, each times its amount."""
    for i in range(len(out)):
        out[i] = amounts[0]
    for position in range(1, models.n_active[fold]):
        add_scaled(out, amounts[position], models.columns[fold, models.order[fold, position]])


@helper(fastmath=True)
def _slopes(models: Models, fold: int, l1: float, l2: float, slope: np.ndarray) -> float:
    """Fill in the objective's downhill slope for each active coefficient, and return the steepest."""
    slope[0] = models.gradient[fold, 0]
    worst = abs(slope[0])
    for position in range(1, models.n_active[fold]):
        slot = models.order[fold, position]
        slope[position] = (
            models.gradient[fold, slot] - l1 * models.sign[fold, slot] - l2 * models.beta[fold, slot]
        )
        worst = max(worst, abs(slope[position]))
    return worst


@helper(fastmath=True)
def _renew_factor(models: Models, fold: int, curvature: np.ndarray, l2: float) -> None:
    weighted, root = np.empty((models.n_active[fold], len(curvature))), np.empty(len(curvature))
    for i in range(len(curvature)):
        models.factor_weights[fold, i], root[i] = curvature[i], np.sqrt(curvature[i])
    for position in range(len(weighted)):
        column = models.columns[fold, models.order[fold, position]]
        for i in range(len(root)):
            weighted[position, i] = column[i] * root[i]
    factorise(models.factor[fold], np.dot(weighted, weighted.T), l2)
    models.factor_ridge[fold], models.wasted_steps[fold] = l2, 0


@helper(fastmath=True)
def _activate_violators(
    models: Models, fold: int, bar: float, weighted: np.ndarray, border: np.ndarray
) -> bool:
    """Activate working features whose gradient passes `bar`. The last two arrays are scratch space."""
    columns, factor, before = models.columns[fold], models.factor[fold], models.n_active[fold]
    for slot in range(1, len(columns)):
        gradient = models.gradient[fold, slot]
        if models.sign[fold, slot] != 0 or models.feature[fold, slot] == FREE or abs(gradient) <= bar:
            continue
        size = models.n_active[fold]
        if size == len(factor):
            break
        for i in range(len(weighted)):
            weighted[i] = columns[slot, i] * models.factor_weights[fold, i]
        for position in range(size):
            border[position] = dot(columns[models.order[fold, position]], weighted)
        solve_lower(factor, size, border)
        diagonal = dot(columns[slot], weighted) + models.factor_ridge[fold]
        pivot = diagonal - dot(border[:size], border)
        if pivot < 1e-8 * diagonal and size > before:
            continue  # collinear with the active ones, perhaps only with a newcomer: look again later
        for position in range(size):
            factor[position, size] = border[position]
        factor[size, size] = np.sqrt(max(pivot, LEAST_PIVOT * diagonal))
        models.order[fold, size], models.sign[fold, slot] = slot, 1.0 if gradient > 0 else -1.0
        models.n_active[fold] += 1
    return models.n_active[fold] > before


@helper(fastmath=True)
def _deactivate(models: Models, fold: int, position: int) -> None:
    order, size = models.order[fold], models.n_active[fold]
    models.beta[fold, order[position]] = models.sign[fold, order[position]] = 0.0
    delete_column(models.factor[fold], size, position)
    for later in range(position, size - 1):
        order[later] = order[later + 1]
    models.n_active[fold] -= 1


@helper(fastmath=True)
def _newton_direction(
    models: Models, fold: int, l1: float, l2: float, slope: np.ndarray, out: np.ndarray
) -> None:
    """Solve with the factor, sending back any newcomer that would set off with the wrong sign."""
    size = 0
    while size != models.n_active[fold]:
        size = models.n_active[fold]
        _slopes(models, fold, l1, l2, slope)
        for position in range(size):
            out[position] = slope[position]
        solve_lower(models.factor[fold], size, out)
        solve_upper(models.factor[fold], size, out)
        for position in range(size - 1, 0, -1):
            slot = models.order[fold, position]
            if l1 > 0 and models.beta[fold, slot] == 0 and out[position] * models.sign[fold, slot] <= 0:
                _deactivate(models, fold, position)


@helper(fastmath=True)
def _step_length(
    direction: np.ndarray, slope: np.ndarray, change: np.ndarray, curvature: np.ndarray, l2: float
) -> float:
    """The minimum of the local quadratic, shortened where log-odds would move too far to trust it."""
    bend, farthest = l2 * dot(direction[1:], direction[1:]), 0.0
    for i in range(len(change)):
        bend += curvature[i] * change[i] ** 2
        farthest = max(farthest, abs(change[i]) if curvature[i] > 0 else 0.0)
    length = dot(direction, slope) / bend if bend > 0 else 0.0
    return length if length * farthest <= 1 else np.log1p(length * farthest) / farthest


@helper(fastmath=True)
def _move(
    models: Models, fold: int, direction: np.ndarray, change: np.ndarray, length: float, sparse: bool
) -> bool:
    """Take the step, or as much of it as brings a coefficient to zero; True if one left that way."""
    beta, order, blocking = models.beta[fold], models.order[fold], 0
    for position in range(1, models.n_active[fold] if sparse else 1):
        slot = order[position]
        if (beta[slot] + length * direction[position]) * models.sign[fold, slot] < 0:
            length, blocking = -beta[slot] / direction[position], position
    for position in range(models.n_active[fold]):
        beta[order[position]] += length * direction[position]
    add_scaled(models.eta[fold], length, change)
    if blocking:
        _deactivate(models, fold, blocking)
    return blocking > 0
