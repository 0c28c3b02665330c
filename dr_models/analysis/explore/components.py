"""The PCA of a prepared matrix, as labelled tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from dr_models.numerics.pca import principal_axes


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


def find_components(scaled: pd.DataFrame, share: float = 0.8) -> Components:
    centred = scaled.to_numpy(float) - scaled.mean().to_numpy()
    fit = principal_axes(torch.from_numpy(centred))
    axes, eigenvalues = fit.axes.numpy(), fit.variances.numpy()
    names = pd.Index([f"PC{number + 1}" for number in range(len(axes))], name="component")
    percent = 100 * eigenvalues / fit.total_variance
    variance = pd.DataFrame(
        {"eigenvalue": eigenvalues, "percent": percent, "cumulative_percent": percent.cumsum()}, names
    )
    return Components(
        variance,
        pd.DataFrame(centred @ axes.T, scaled.index, names),
        pd.DataFrame(axes.T, scaled.columns, names),
        min(int(np.searchsorted(percent.cumsum(), 100 * share)) + 1, len(names)),
    )
