"""Models that turn a few components into a risk: higher means an earlier event."""

from collections.abc import Callable

import numpy as np

from dr_models.analysis.survival.outcome import Outcome
from dr_models.errors import import_extra
from dr_models.numerics.cox import cox_coefficients

Risk = Callable[[np.ndarray], np.ndarray]

# Distinct samples, so about 30 bootstrap draws: randomForestSRC's node size of 15 stops there.
_SMALLEST_SPLIT = 20
_MAX_TIMES = 100
_MAX_DRAWS = 500  # for one tree: on a few components, larger trees take far longer and predict no better


def fit_cox(scores: np.ndarray, outcome: Outcome) -> Risk:
    coefficients = cox_coefficients(scores, *outcome)
    return lambda rows: rows @ coefficients


def fit_forest(scores: np.ndarray, outcome: Outcome, n_trees: int, seed: int) -> Risk:
    """A random survival forest with log-rank splits; its risk is the ensemble mortality."""
    forest = import_extra("sksurv.ensemble", "survival").RandomSurvivalForest(
        n_trees,
        min_samples_split=int(np.clip(len(scores) // 4, 6, _SMALLEST_SPLIT)),  # so that small studies split
        max_features=int(np.ceil(np.sqrt(scores.shape[1]))),
        max_samples=_MAX_DRAWS if len(scores) > _MAX_DRAWS else None,
        low_memory=True,
        random_state=seed,
    )
    # A split costs time in proportion to the distinct times, and only their order among the deaths matters.
    grid = np.unique(outcome.time[outcome.event])
    grid = grid[:: -(-len(grid) // _MAX_TIMES)]
    steps = 1.0 + np.searchsorted(grid, outcome.time, side="right")
    return forest.fit(scores, np.rec.fromarrays([outcome.event, steps])).predict
