"""The ridge's path, solved on a few columns that stand for all features."""

import numpy as np
from scipy.linalg import solve_triangular

from dr_models.numerics.compiled import kernel
from dr_models.numerics.logistic.design import Design
from dr_models.numerics.logistic.newton import SOLVED, Models, empty_models, extrapolate, solve
from dr_models.numerics.logistic.paths import Path, Snapshot

_SINGLE_PRECISION = 1e-6  # the least tolerance that float32 features allow
_FIRST_DIRECTIONS = 64


def ridge_path(design: Design, tol: float) -> Path:
    """The direct way takes time as the cube of the shorter side, and the other as the size of the data."""
    n_features, size = len(design.centred), min(design.centred.shape)
    return (_SubspacePath if size > 200 and size**2 > 10 * n_features else _DirectPath)(design, tol)


class _DirectPath(Path):
    """With more features than rows, ridge is solved on n columns that have the same Gram matrix."""

    def __init__(self, design: Design, tol: float) -> None:
        n_features, n_rows = design.centred.shape
        size = min(n_features, n_rows) + 1
        super().__init__(design, empty_models(design.y, design.weights, size, size), tol)
        self._in_row_space = n_features > n_rows
        self._centred = _centred(design, is_exact=tol < _SINGLE_PRECISION or not self._in_row_space)
        for columns, inverse_sd in zip(self.models.columns, design.inverse_sd, strict=True):
            scale = inverse_sd.astype(self._centred.dtype)[:, None]
            columns[1:] = _gram_root(self._centred, scale) if self._in_row_space else self._centred * scale
        self.models.feature[:, 1:], self.models.order[:] = np.arange(size - 1), np.arange(size)
        self.models.sign[:], self.models.n_active[:] = 1, size

    def _solve(self, lam: float, tolerances: np.ndarray) -> int:
        extrapolate(self.models, False)
        return _solve_ridge(self.design, self.models, np.arange(len(tolerances)), lam, tolerances)

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        if not self._in_row_space:
            return snapshot.beta[1:]
        by_row = solve_triangular(self.models.columns[0, 1:], snapshot.beta[1:])
        return (
            self._centred @ (by_row - by_row.mean()).astype(self._centred.dtype) * self.design.inverse_sd[0]
        )


class _SubspacePath(Path):
    """Each fold is solved along a few orthonormal directions, and the gradient that is left adds the next.

    That builds nearly a Krylov subspace, which is the same for every lambda. So a whole path needs only some
    dozens of directions, however many rows there are. Direction k fills slot k, as the intercept has slot 0.
    """

    def __init__(self, design: Design, tol: float) -> None:
        size = _FIRST_DIRECTIONS
        super().__init__(design, empty_models(design.y, design.weights, size, size), tol)
        self._centred = _centred(design, is_exact=tol < _SINGLE_PRECISION)
        self._scale = design.inverse_sd.astype(self._centred.dtype)
        self._directions = np.zeros((len(self._scale), size, len(self._centred)), self._centred.dtype)
        self._counts = np.zeros(len(self._scale), int)

    def _solve(self, lam: float, tolerances: np.ndarray) -> int:
        extrapolate(self.models, False)
        folds, status = np.arange(len(tolerances)), SOLVED
        while len(folds):
            status = _solve_ridge(self.design, self.models, folds, lam, tolerances) or status
            residuals = self.balanced_residuals()[folds].astype(self._centred.dtype)
            left = self._outside(folds, (self._centred @ residuals.T).T * self._scale[folds])
            has_room = self._counts[folds] < min(self._centred.shape)
            is_open = has_room & (np.abs(left).max(1) > tolerances[folds])
            if len(folds := folds[is_open]):
                self._add(folds, self._outside(folds, left[is_open]))  # again, to undo rounding
        return status

    def _outside(self, folds: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Take from each fold's vector, in place, what its directions span."""
        for fold, vector in zip(folds, vectors, strict=True):
            directions = self._directions[fold, : self._counts[fold]]
            vector -= directions @ vector @ directions
        return vectors

    def _add(self, folds: np.ndarray, vectors: np.ndarray) -> None:
        if self._counts.max() + 2 >= (size := self._directions.shape[1]):
            self._enlarge(size + size // 2, size + size // 2)
            self._directions = np.pad(self._directions, [(0, 0), (0, size // 2), (0, 0)])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        self._directions[folds, self._counts[folds]] = vectors
        self.models.feature[folds, self._counts[folds] + 1] = self._counts[folds]
        self.models.columns[folds, self._counts[folds] + 1] = vectors * self._scale[folds] @ self._centred
        self._counts[folds] += 1

    def _standardised_coef(self, snapshot: Snapshot) -> np.ndarray:
        used = snapshot.feature >= 0
        return snapshot.beta[used] @ self._directions[0, : used.sum()]


def _centred(design: Design, is_exact: bool) -> np.ndarray:
    return design.features[:, design.rows] - design.mean[:, None] if is_exact else design.centred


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
def _solve_ridge(
    design: Design, models: Models, folds: np.ndarray, lam: float, tolerances: np.ndarray
) -> int:
    status = SOLVED
    for fold in folds:
        status = min(status, solve(models, fold, design.y, design.weights[fold], 0.0, lam, tolerances[fold]))
    return status
