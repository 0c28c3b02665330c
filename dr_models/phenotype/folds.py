"""Folds and label permutations that keep each patient's samples together.

`y` is 0 or 1 for each sample, and `patients` an integer code for each sample.
"""

import numpy as np

from dr_models.errors import UserError
from dr_models.numerics.logistic.design import Split

_FOLDS = {"train90": 10, "train20": 5}
_LEAST_PATIENTS = {"train90": 2, "train20": 5}  # in a class, for every training set to hold both classes


def stratified_splits(
    y: np.ndarray, patients: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[Split]:
    """Deal the patients out like cards: first those of class 0, then those with both, then class 1."""
    _, codes, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    order = np.lexsort((rng.random(len(sizes)), sizes, np.bincount(codes, y) / sizes))
    n_folds = min(n_folds, len(sizes))
    fold = (np.argsort(order) % n_folds)[codes]
    return [(np.flatnonzero(fold != index), np.flatnonzero(fold == index)) for index in range(n_folds)]


def outer_splits(scheme: str, y: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> list[Split]:
    """train90 tests on each of 10 folds; train20 trains on each of 5 and tests on the other four."""
    splits = stratified_splits(y, patients, _FOLDS[scheme], rng)
    return splits if scheme == "train90" else [(test, train) for train, test in splits]


def check_class_sizes(scheme: str, y: np.ndarray, patients: np.ndarray, classes: tuple[str, str]) -> None:
    for label, name in enumerate(classes):
        if (count := len(set(patients[y == label]))) < _LEAST_PATIENTS[scheme]:
            raise UserError(
                f"class '{name}' has samples of only {count} patient(s), and {scheme} needs "
                f"{_LEAST_PATIENTS[scheme]} for every training set to hold both classes. Add samples."
            )


def permute_labels(y: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle labels within the patients who have both, and between the other patients."""
    _, codes, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    share = np.bincount(codes, y) / sizes
    has_both = share % 1 > 0
    share[~has_both] = rng.permutation(share[~has_both])
    within = np.empty_like(y)
    within[np.argsort(codes, kind="stable")] = y[np.lexsort((rng.random(len(y)), codes))]
    return np.where(has_both[codes], within, share[codes]).astype(y.dtype)
