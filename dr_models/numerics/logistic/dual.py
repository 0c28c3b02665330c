"""The elastic net for one fold when far more features are active than there are rows.

The residuals then are the fewer unknowns: every coefficient is its soft-thresholded gradient over the L2
penalty. Newton's method on the dual problem finds them with systems of the size of the rows.
"""

import numpy as np

from dr_models.numerics.compiled import helper
from dr_models.numerics.logistic.algebra import add_scaled, dot, factorise, solve_lower, solve_upper
from dr_models.numerics.logistic.newton import FREE, SOLVED, UNCONVERGED, Models

_MAX_STEPS = 500


@helper(fastmath=True)
def solve_dual(
    models: Models, fold: int, y: np.ndarray, weights: np.ndarray, l1: float, l2: float, tol: float
) -> int:
    """As `newton.solve`, but starting from the residuals, and leaving the Cholesky factor unused."""
    residual, eta = models.residual[fold], models.eta[fold]
    rows = np.nonzero(weights)[0]
    _balance(residual, y, weights)
    gap, ones, factor = np.empty(len(rows)), np.empty(len(rows)), np.empty((len(rows), len(rows)))
    direction = np.zeros(len(y))
    for _ in range(_MAX_STEPS):
        active = _set_coefficients(models, fold, rows, l1, l2)
        hessian = np.dot(active.T, active)
        for at, i in enumerate(rows):
            miss = abs(residual[i]) / weights[i]
            hessian[at, at] += l2 / (weights[i] * miss * (1 - miss))
            gap[at], ones[at] = _log_odds(residual[i], weights[i]) - eta[i], 1.0
        factorise(factor, hessian, 0.0)
        solve_lower(factor, len(rows), gap)
        solve_lower(factor, len(rows), ones)
        # The intercept is the multiplier that keeps the residuals' sum at zero.
        intercept = models.beta[fold, 0] = dot(gap, ones) / dot(ones, ones)
        add_scaled(gap, -intercept, ones)
        gain = l2 * dot(gap, gap)
        solve_upper(factor, len(rows), gap)
        eta += intercept
        error = 0.0
        for at, i in enumerate(rows):
            direction[i] = l2 * gap[at]
            error += (
                weights[i] * (y[i] - 1 / (1 + np.exp(min(-eta[i], 500.0))) - residual[i] / weights[i]) ** 2
            )
        if np.sqrt(error) <= tol or gain < 1e-26:  # by Cauchy-Schwarz, no gradient is off by more
            return SOLVED
        add_scaled(residual, _step_length(models, fold, rows, weights, direction, gain, l1, l2), direction)
    return UNCONVERGED


@helper(fastmath=True)
def _log_odds(residual: float, weight: float) -> float:
    """That give a row this residual."""
    odds = np.log(weight / abs(residual) - 1)
    return odds if residual > 0 else -odds


@helper(fastmath=True)
def _shrink(gradient: float, l1: float) -> float:
    return gradient - min(max(gradient, -l1), l1)


@helper(fastmath=True)
def _balance(residual: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
    """Make the residuals possible ones: of their row's sign, below its weight, and summing to zero."""
    positive = negative = 0.0
    for i in range(len(y)):
        residual[i] = min(max(abs(residual[i]), 1e-100 * weights[i]), (1 - 1e-12) * weights[i])
        positive += y[i] * residual[i]
        negative += (1 - y[i]) * residual[i]
    for i in range(len(y)):
        residual[i] *= min(positive, negative) / (positive if y[i] else -negative)


@helper(fastmath=True)
def _set_coefficients(models: Models, fold: int, rows: np.ndarray, l1: float, l2: float) -> np.ndarray:
    """Derive all but the intercept from the residuals; returns the active columns on the training rows."""
    columns, eta = models.columns[fold], models.eta[fold]
    active, size = np.empty((len(columns), len(rows))), 0
    for i in range(len(eta)):
        eta[i] = 0.0
    for slot in range(1, len(columns)):
        if models.feature[fold, slot] == FREE:
            continue
        gradient = models.gradient[fold, slot] = dot(columns[slot], models.residual[fold])
        beta = models.beta[fold, slot] = _shrink(gradient, l1) / l2
        models.sign[fold, slot] = np.sign(beta)
        if beta != 0:
            add_scaled(eta, beta, columns[slot])
            for at, i in enumerate(rows):
                active[size, at] = columns[slot, i]
            size += 1
    return active[:size]


@helper(fastmath=True)
def _step_length(
    models: Models,
    fold: int,
    rows: np.ndarray,
    weights: np.ndarray,
    direction: np.ndarray,
    gain: float,
    l1: float,
    l2: float,
) -> float:
    """Keep the residuals possible, then halve until the slope, -gain at first, is not far uphill."""
    residual, length = models.residual[fold], 1.0
    for i in rows:
        room = abs(residual[i]) if residual[i] * direction[i] < 0 else weights[i] - abs(residual[i])
        if length * abs(direction[i]) > 0.9 * room:
            length = 0.9 * room / abs(direction[i])
    change = np.empty(models.feature.shape[1])
    for slot in range(1, len(change)):
        change[slot] = (
            0.0 if models.feature[fold, slot] == FREE else dot(models.columns[fold, slot], direction)
        )
    for _ in range(30):
        slope = 0.0
        for slot in range(1, len(change)):
            slope += change[slot] * _shrink(models.gradient[fold, slot] + length * change[slot], l1) / l2
        for i in rows:
            now = _log_odds(residual[i] + length * direction[i], weights[i])
            slope += direction[i] * (models.beta[fold, 0] - now)
        if slope <= 0.1 * gain:
            break
        length /= 2
    return length
