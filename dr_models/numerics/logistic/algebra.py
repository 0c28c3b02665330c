"""Compiled vector operations, and a Cholesky factor that gains and loses columns.

A factor is the upper triangle R, with R'R = H, in the leading `size` rows and columns of a larger array.
"""

import numpy as np

from dr_models.numerics.compiled import helper

# Pivots are kept above this share of their diagonal, so that collinear features leave H invertible.
LEAST_PIVOT = 1e-11


@helper(fastmath=True)
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper(fastmath=True)
def add_scaled(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += scale * source[i]


@helper(fastmath=True)
def factorise(factor: np.ndarray, matrix: np.ndarray, ridge: float) -> None:
    """Factor `matrix` with `ridge` added to its diagonal, except for the intercept's first entry."""
    size = len(matrix)
    for row in range(size):
        own = matrix[row, row:]
        own[0] += ridge if row else 0.0
        least = LEAST_PIVOT * own[0]
        for above in range(row):
            add_scaled(own, -factor[above, row], factor[above, row:size])
        own[0] = max(own[0], least)
        scale, target = 1 / np.sqrt(own[0]), factor[row, row:size]
        for i in range(len(own)):
            target[i] = own[i] * scale


@helper(fastmath=True)
def solve_lower(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Overwrite `vector` with the solution of R'x = vector."""
    for row in range(size):
        vector[row] /= factor[row, row]
        add_scaled(vector[row + 1 : size], -vector[row], factor[row, row + 1 : size])


@helper(fastmath=True)
def solve_upper(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Overwrite `vector` with the solution of Rx = vector."""
    for row in range(size - 1, -1, -1):
        known = dot(factor[row, row + 1 : size], vector[row + 1 : size])
        vector[row] = (vector[row] - known) / factor[row, row]


@helper(fastmath=True)
def delete_column(factor: np.ndarray, size: int, column: int) -> None:
    """Close the gap, and restore the triangle with Givens rotations."""
    for row in range(size):
        tail = factor[row, max(column, row - 1) : size]
        for i in range(len(tail) - 1):
            tail[i] = tail[i + 1]
    for row in range(column, size - 1):
        upper, lower = factor[row, row : size - 1], factor[row + 1, row : size - 1]
        length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / length, lower[0] / length
        for i in range(len(upper)):
            upper[i], lower[i] = cos * upper[i] + sin * lower[i], cos * lower[i] - sin * upper[i]
