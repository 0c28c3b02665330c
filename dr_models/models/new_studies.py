"""How a new study is likely to differ from the training studies."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dr_models.compendium.matrix import SplitMatrix
from dr_models.numerics.pca import PrincipalAxes, upright
from dr_models.numerics.scaler import Scaler


def with_level_and_contrast(pca: PrincipalAxes, scaler: Scaler, n_latent: int) -> PrincipalAxes:
    """Two fixed axes first, then the principal axes of what they leave.

    Another lab's processing adds a constant to all log2 values (level) and stretches them (contrast).
    Principal axes have these two only mixed with the tissues and platforms of the training studies.
    """
    scale, mean = scaler.scale.cpu().double(), scaler.mean.cpu().double()
    if mean.std() < scale.median() / 10:  # centred genes have no contrast
        return pca
    fixed = torch.linalg.qr(torch.stack([1 / scale, mean / scale], dim=1)).Q.T
    axes, variances = pca.axes.cpu().double(), pca.variances.cpu().double()
    factor = axes * variances.sqrt()[:, None]
    on_fixed = factor @ fixed.T
    factor -= on_fixed @ fixed
    left, vectors = (found.flip(-1)[..., :-2] for found in torch.linalg.eigh(factor @ factor.T))
    axes = torch.cat([fixed, torch.nn.functional.normalize(vectors.T @ factor)])
    # The network divides by the spreads, and a new study may lie far out where training varied little.
    own = on_fixed.square().sum(0).clamp_min(left[n_latent - 3])
    return PrincipalAxes(upright(axes).float(), torch.cat([own, left]).float(), pca.total_variance)


def spread_between_studies(matrix: SplitMatrix, axes: Tensor) -> np.ndarray:
    """The standard deviation of the training studies' means, along each axis."""
    rows = matrix.training.indices
    means = pd.DataFrame(matrix.scores(axes)[rows, :-1]).groupby(matrix.studies[rows]).mean()
    return means.std(ddof=0).to_numpy()
