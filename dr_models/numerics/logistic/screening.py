"""Checking optimality over all features without computing most of their gradients.

Gradients are linear in the residual, and are known in full for two earlier residuals, the anchors. Today's
residual is a mix of those two plus a remainder, which by Cauchy-Schwarz can move a standardised feature's
gradient by at most sqrt(n) times its length. Only features that this could carry past lambda are computed.
"""

from typing import Any, NamedTuple

import numpy as np

from dr_models.numerics.compiled import helper
from dr_models.numerics.logistic.algebra import add_scaled, dot
from dr_models.numerics.logistic.design import Design
from dr_models.numerics.logistic.newton import FREE, FULL, Models

# As shares of the L1 penalty: a gradient that earns a place in the working set, and one that loses it.
_ENTER, _LEAVE = 0.93, 0.85


class Screen(NamedTuple):
    residuals: np.ndarray  # 2 anchors x folds x rows
    gradients: np.ndarray  # 2 anchors x folds x features, float32
    inverse_sd: np.ndarray  # the design's, in float32
    working: np.ndarray  # folds x features: whether a feature has a slot
    flags: np.ndarray  # scratch: a byte a feature, padded to whole 64-bit words
    computed: np.ndarray  # one count: single gradients computed since it was last cleared


def empty_screen(design: Design) -> Screen:
    shape = design.inverse_sd.shape
    return Screen(
        residuals=np.zeros((2, *design.weights.shape)),
        gradients=np.zeros((2, *shape), np.float32),
        inverse_sd=design.inverse_sd.astype(np.float32),
        working=np.zeros(shape, np.bool_),
        flags=np.zeros(-(-shape[1] // 8) * 8, np.uint8),
        computed=np.zeros(1, np.int64),
    )


def set_anchor(screen: Screen, anchor: int, design: Design, residuals: np.ndarray) -> None:
    """All gradients of all folds, in one matrix product. The residuals must sum to zero."""
    screen.residuals[anchor] = residuals
    np.matmul(residuals.astype(np.float32), design.centred.T, out=screen.gradients[anchor])
    screen.gradients[anchor] *= screen.inverse_sd


@helper(fastmath=True)
def admit(screen: Screen, design: Design, models: Models, fold: int, l1: float) -> int:
    """Give slots to the features near the penalty; returns how many may be past it, or FULL."""
    residual, total = models.residual[fold].copy(), 0.0
    for value in residual:
        total += value
    add_scaled(residual, -total, design.weights[fold])
    single = np.empty(len(residual), np.float32)
    for i in range(len(residual)):
        single[i] = residual[i]
    _flag_doubtful(screen, fold, residual, design.weights[fold], l1)
    words, slot, violators, computed = screen.flags.view(np.uint64), 1, 0, 0
    for word in range(len(words)):
        flags = words[word]
        while flags:
            lowest = flags & (~flags + np.uint64(1))
            flags ^= lowest
            # The product moves the number of the one set byte into the top byte.
            j: Any = 8 * word + np.int64((lowest * np.uint64(0x0001020304050607)) >> np.uint64(56))
            computed += 1
            gradient = abs(dot(design.centred[j], single)) * screen.inverse_sd[fold, j]
            if gradient > _ENTER * l1 and not screen.working[fold, j]:
                while slot < models.feature.shape[1] and models.feature[fold, slot] != FREE:
                    slot += 1
                if slot == models.feature.shape[1]:
                    return FULL
                _fill_column(design, fold, j, models.columns[fold, slot])
                models.feature[fold, slot], models.gradient[fold, slot] = j, gradient
                screen.working[fold, j] = True
                violators += gradient > 0.999 * l1  # leaves room for float32's rounding
    screen.computed[0] += computed
    return violators


@helper(fastmath=True)
def release(screen: Screen, models: Models, fold: int, l1: float) -> None:
    """Free the slots of inactive features that have fallen well below the penalty."""
    for slot in range(1, models.feature.shape[1]):
        j = models.feature[fold, slot]
        if j != FREE and models.sign[fold, slot] == 0 and abs(models.gradient[fold, slot]) < _LEAVE * l1:
            models.feature[fold, slot], screen.working[fold, j] = FREE, False
            models.previous[fold, slot] = 0.0


@helper(fastmath=True)
def _flag_doubtful(screen: Screen, fold: int, remainder: np.ndarray, weights: np.ndarray, l1: float) -> None:
    """Flag the features that the bound cannot clear. `remainder` starts as the residual."""
    a, b = screen.residuals[0, fold], screen.residuals[1, fold]
    # Any mix gives a true bound; the damping keeps near-parallel anchors from magnifying rounding errors.
    aa, bb, ab = dot(a, a) * 1.00001 + 1e-100, dot(b, b) * 1.00001 + 1e-100, dot(a, b)
    ar, br, determinant = dot(a, remainder), dot(b, remainder), aa * bb - ab * ab
    of_a, of_b = np.float32((ar * bb - br * ab) / determinant), np.float32((br * aa - ar * ab) / determinant)
    add_scaled(remainder, -np.float64(of_a), a)
    add_scaled(remainder, -np.float64(of_b), b)
    reach = 0.0
    for i in range(len(weights)):
        reach += remainder[i] ** 2 / weights[i] if weights[i] > 0 else 0.0
    bar = np.float32(min(0.995 * l1 - np.sqrt(reach), _ENTER * l1))
    first, second, flags = screen.gradients[0, fold], screen.gradients[1, fold], screen.flags
    for j in range(len(first)):
        flags[j] = abs(of_a * first[j] + of_b * second[j]) > bar


@helper(fastmath=True)
def _fill_column(design: Design, fold: int, j: int, column: np.ndarray) -> None:
    for i in range(len(column)):
        column[i] = design.features[j, design.rows[i]] - design.mean[j]
    mean = dot(column, design.weights[fold])
    for i in range(len(column)):
        column[i] = (column[i] - mean) * design.inverse_sd[fold, j]
