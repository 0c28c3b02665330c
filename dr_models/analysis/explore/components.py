"""The PCA of a prepared matrix, as labelled tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Components:
    variance: pd.DataFrame  # by component: eigenvalue, percent, cumulative_percent
    scores: pd.DataFrame  # samples x all components
    loadings: pd.DataFrame  # features x all components
    n_kept: int  # those that reach the share of variance asked for

    @property
    def contributions(self) -> pd.Series:
        """Each feature's percentage of the variance in the plane of the first two components."""
        shares = self.loadings.iloc[:, :2] ** 2 @ self.variance["eigenvalue"].iloc[:2]
        return 100 * shares / shares.sum()


def _all_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And their variances. numerics/pca.py would take longer to import torch than this takes to run."""
    is_wide = len(centred) <= centred.shape[1]
    values, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
    axes = vectors.T[kept] @ centred / np.sqrt(values[kept, None]) if is_wide else vectors.T[kept]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(1), None]
    return axes * np.sign(largest), values[kept] / max(len(centred) - 1, 1)


def find_components(scaled: pd.DataFrame, share: float = 0.8) -> Components:
    centred = scaled.to_numpy(float) - scaled.mean().to_numpy()
    axes, eigenvalues = _all_axes(centred)
    names = pd.Index([f"PC{number + 1}" for number in range(len(axes))], name="component")
    percent = 100 * eigenvalues / eigenvalues.sum()
    variance = pd.DataFrame(
        {"eigenvalue": eigenvalues, "percent": percent, "cumulative_percent": percent.cumsum()}, names
    )
    return Components(
        variance,
        pd.DataFrame(centred @ axes.T, scaled.index, names),
        pd.DataFrame(axes.T, scaled.columns, names),
        min(int(np.searchsorted(percent.cumsum(), 100 * share)) + 1, len(names)),
    )
