"""The nested cross-validation: whatever is fitted or tuned sees only a fold's training rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from dr_models.phenotype.folds import outer_splits

# Takes the training rows and the test rows, and gives each model's probabilities for the test rows.
FitAndPredict = Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]


def cross_validate(
    fit_and_predict: FitAndPredict, scheme: str, y: np.ndarray, patients: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The test rows of all folds, one after another, and each model's probabilities for them."""
    tested, probabilities = [], defaultdict(list)
    for train, test in outer_splits(scheme, y, patients, rng):
        tested.append(test)
        for name, probability in fit_and_predict(train, test).items():
            probabilities[name].append(probability)
    return np.concatenate(tested), {name: np.concatenate(parts) for name, parts in probabilities.items()}
