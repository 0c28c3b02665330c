"""glmnet's sequence of lambdas, and the choice among them by held-out deviance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from dr_models.numerics.linear import LinearModel
from dr_models.numerics.logistic.design import Design
from dr_models.numerics.logistic.paths import Path, Snapshot
from dr_models.numerics.logistic.ridge import ridge_path
from dr_models.numerics.logistic.sparse import SparsePath

DEFAULT_TOL = 1e-4


@dataclass(frozen=True)
class Curve:
    """A cross-validated path, as far as it was followed."""

    lambdas: np.ndarray
    deviance: np.ndarray  # mean over the held-out rows
    standard_error: np.ndarray
    path: Path
    snapshots: list[Snapshot]

    @property
    def best(self) -> int:
        return int(self.deviance.argmin())

    @property
    def within_one_error(self) -> int:
        """The largest lambda whose deviance is within one standard error of the least."""
        return int(np.argmax(self.deviance <= self.deviance[self.best] + self.standard_error[self.best]))

    def model(self, index: int) -> LinearModel:
        return self.path.model(self.snapshots[index])


def lambda_sequence(
    design: Design, l1_ratio: float, count: int = 100, ratio: float | None = None
) -> np.ndarray:
    """From the lambda that just empties the model down to `ratio` of it; ridge starts as for 0.001."""
    n_features, n_rows = design.centred.shape
    if ratio is None:
        ratio = 0.01 if n_rows < n_features else 1e-4
    if design.largest_gradient < 1e-12:  # no feature tells the classes apart, whatever the penalty
        return np.ones(1)
    return design.largest_gradient / max(l1_ratio, 1e-3) * ratio ** np.linspace(0, 1, count)


def cross_validate(
    design: Design, l1_ratio: float, lambdas: np.ndarray, tol: float = DEFAULT_TOL, give_up: float = np.inf
) -> Curve:
    """Follow the path to its end, or until the held-out deviance is `give_up` above its least so far.

    As in glmnet, the path also ends once the model explains 99.9% of the deviance or has stopped gaining.
    """
    path = SparsePath(design, l1_ratio, tol) if l1_ratio > 0 else ridge_path(design, tol)
    sizes = design.scored[1:].sum(1)
    share, n_held_out = design.y.mean(), sizes.sum()
    null_deviance = 2 * len(design.y) * (entr(share) + entr(1 - share))
    totals, snapshots, least, unexplained = [], [], np.inf, 1.0
    for index, lam in enumerate(lambdas.tolist()):
        deviances = path.step(lam)
        totals.append(deviances[1:])
        snapshots.append(path.snapshot())
        held_out = sum(deviances[1:].tolist()) / n_held_out
        least = min(least, held_out)
        before, unexplained = unexplained, deviances[0] / null_deviance
        if held_out > least + give_up or (index >= 4 and (unexplained < 1e-3 or before - unexplained < 1e-5)):
            break
    by_fold = np.array(totals) / sizes
    mean = by_fold @ sizes / n_held_out
    variance = (by_fold - mean[:, None]) ** 2 @ sizes / n_held_out / max(len(sizes) - 1, 1)
    return Curve(lambdas[: len(mean)], mean, np.sqrt(variance), path, snapshots)


def fit_unpenalised(design: Design) -> LinearModel:
    """Maximum likelihood, as the limit of a vanishing ridge: that stays finite when classes separate."""
    path = ridge_path(design, DEFAULT_TOL)
    for lam in np.geomspace(0.1, 1e-7, 7):
        path.step(lam)
    return path.model(path.snapshot())
