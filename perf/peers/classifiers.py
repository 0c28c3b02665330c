"""Classifiers that people use on small expression studies. Each gives samples x classes of scores.

All treat the classes as equally likely, as the weighted ridge does, and tune on the training rows alone.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from dr_models.phenotype.folds import stratified_splits
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.metrics import matthews


def _best(candidates, labels: Labels, rng: np.random.Generator) -> int:
    """`candidates(train, test)` gives each setting's scores; the first of the highest inner MCC wins."""
    splits = stratified_splits(labels.y, labels.patients, 5, rng)
    splits = [(train, test) for train, test in splits if len(set(labels.y[train])) == labels.n_classes]
    if not splits:
        return 0
    called = np.hstack([[scores.argmax(1) for scores in candidates(*split)] for split in splits])
    return int(np.argmax([matthews(np.concatenate([labels.y[t] for _, t in splits]), row) for row in called]))


def linear_svm(x: np.ndarray, labels: Labels, new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tuned over its cost, and over whether genes are standardised."""
    rows, n = np.vstack([x, new]) - x.mean(0), len(x)
    kernels = [part @ part[:n].T for part in (rows, rows / np.maximum(x.std(0), 1e-6))]
    settings = [
        (kernel * n / kernel[:n].trace(), cost) for kernel in kernels for cost in (100, 3, 1, 0.3, 0.1)
    ]

    def scores(kernel, cost, train, test):
        model = SVC(kernel="precomputed", C=cost, class_weight="balanced", break_ties=True)
        found = model.fit(kernel[np.ix_(train, train)], labels.y[train]).decision_function(
            kernel[np.ix_(test, train)]
        )
        return np.column_stack([-found, found]) if found.ndim == 1 else found

    best = _best(lambda *split: [scores(*each, *split) for each in settings], labels, rng)
    return scores(*settings[best], np.arange(n), np.arange(n, len(rows)))


def random_forest(x: np.ndarray, labels: Labels, new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    forest = RandomForestClassifier(200, class_weight="balanced_subsample", random_state=rng.integers(2**31))
    return forest.fit(x, labels.y).predict_proba(new)


def shrunken_centroids(
    x: np.ndarray, labels: Labels, new: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Tibshirani et al. (2002), tuned over 15 thresholds, all scored in one pass."""

    def scores(train, y, test):
        sizes, centre = np.bincount(y), train.mean(0)
        means = np.array([train[y == label].mean(0) for label in range(len(sizes))])
        spread = np.sqrt(np.square(train - means[y]).sum(0) / max(len(y) - len(sizes), 1))
        spread += np.median(spread) + 1e-9
        error = np.sqrt(1 / sizes - 1 / len(y))[:, None]
        d, z = (means - centre) / spread / error, (test - centre) / spread
        thresholds = np.linspace(0, np.abs(d).max(), 15, endpoint=False)
        centroids = (np.sign(d) * np.maximum(np.abs(d) - threshold, 0) * error for threshold in thresholds)
        return [z @ each.T - np.square(each).sum(1) / 2 for each in centroids]

    best = _best(lambda train, test: scores(x[train], labels.y[train], x[test]), labels, rng)
    return scores(x, labels.y, new)[best]
