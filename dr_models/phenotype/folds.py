"""Folds and label permutations that keep each patient's samples together.

`y` is each sample's class as a number, or a continuous outcome; `patients` is an integer code for each.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dr_models.errors import UserError
from dr_models.phenotype.labels import Labels, is_continuous, varies

Split = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows

LEAVE_ONE_OUT = "leave_one_out"  # the scheme that holds out whole cohorts
_FOLDS = {"train90": 10, "train20": 5, LEAVE_ONE_OUT: 10}
# In a class, for every training set to hold it; and for a continuous outcome, to hold three patients.
_LEAST_IN_CLASS = {"train90": 2, "train20": 5, LEAVE_ONE_OUT: 2}
_LEAST_PATIENTS = {"train90": 6, "train20": 15, LEAVE_ONE_OUT: 6}


def stratified_splits(
    y: np.ndarray, patients: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[Split]:
    """Deal the patients out like cards, in the order of their samples' mean `y`."""
    _, codes, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    n_folds, chance, strata = min(n_folds, len(sizes)), rng.random(len(sizes)), np.bincount(codes, y) / sizes
    if is_continuous(y):  # each round of the deal is a stratum, or every repeat would have the same folds
        strata[:] = np.argsort(np.lexsort((rng.random(len(sizes)), strata))) // n_folds
    fold = (np.argsort(np.lexsort((chance, sizes, strata))) % n_folds)[codes]
    return [(np.flatnonzero(fold != index), np.flatnonzero(fold == index)) for index in range(n_folds)]


def outer_splits(scheme: str, y: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> list[Split]:
    """train90 tests on each of 10 folds; train20 trains on each of 5 and tests on the other four."""
    splits = stratified_splits(y, patients, _FOLDS[scheme], rng)
    return splits if scheme == "train90" else [(test, train) for train, test in splits]


def cohort_splits(labels: Labels) -> list[Split]:
    """Test on each cohort in turn, or on a tenth of many. A tested patient's other samples are left out."""
    assert labels.cohorts is not None
    names, codes = np.unique(labels.cohorts, return_inverse=True)
    # Those in which the outcome varies are dealt first, so that no fold has them all.
    is_flat = [not varies(labels.y[codes == code]) for code in range(len(names))]
    fold = (np.argsort(np.argsort(is_flat, kind="stable")) % _FOLDS[LEAVE_ONE_OUT])[codes]
    tests = (np.flatnonzero(fold == index) for index in np.unique(fold))
    return [
        (np.flatnonzero(~np.isin(labels.patients, labels.patients[test]) & (fold != fold[test[0]])), test)
        for test in tests
    ]


def check_class_sizes(scheme: str, y: np.ndarray, patients: np.ndarray, classes: Sequence[str]) -> None:
    if is_continuous(y) and (count := len(set(patients))) < _LEAST_PATIENTS[scheme]:
        raise UserError(
            f"there are only {count} patients, and {scheme} needs {_LEAST_PATIENTS[scheme]} for a "
            "continuous outcome. Add samples."
        )
    advice = ", choose other classes with --classes, or join spellings with --merge" * (len(classes) > 2)
    for label, name in enumerate(classes):
        if (count := len(set(patients[y == label]))) < _LEAST_IN_CLASS[scheme]:
            raise UserError(
                f"class '{name}' has samples of only {count} patient(s), and {scheme} needs "
                f"{_LEAST_IN_CLASS[scheme]} for every training set to hold every class. Add samples{advice}."
            )


def permute_labels(y: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle classes within the patients who have several, and between the other patients.

    Of a continuous outcome, the patients' means are shuffled, and each one's departures from their mean.
    """
    _, codes, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    means = np.bincount(codes, y) / sizes
    moves = is_continuous(y) | (np.bincount(codes, np.abs(y - means[codes])) == 0)
    moved = means.copy()
    moved[moves] = rng.permutation(means[moves])
    within = np.empty_like(y)
    within[np.argsort(codes, kind="stable")] = y[np.lexsort((rng.random(len(y)), codes))]
    return np.where(moves[codes], within - means[codes] + moved[codes], within).astype(y.dtype)


def permuted(labels: Labels, rng: np.random.Generator) -> Labels:
    """As `permute_labels`, within each cohort."""
    y = labels.y.copy()
    for is_in in labels.cohort_columns().T.astype(bool):
        y[is_in] = permute_labels(y[is_in], labels.patients[is_in], rng)
    return replace(labels, y=y)
