"""The kinds of model by name, and what fitting one gives."""

from dataclasses import dataclass

import numpy as np

from dr_models.numerics.linear import LinearModel

L1_RATIOS = {"lasso": 1.0, "elastic_net": 0.5, "ridge": 0.0}
SELECTED = "selected"  # the one of those that the inner cross-validation picks
WEIGHTED_RIDGE = "weighted_ridge"  # the only one for three or more classes and for continuous outcomes


@dataclass(frozen=True)
class Fitted:
    penalty: str
    model: LinearModel
    lam: float = 0.0
    deviance: float = np.inf  # in the inner cross-validation
