"""One run: a cross-validation on real or permuted labels, or a test on a second study.

A run's folds depend only on the seed, the scheme and the run's name. So every representation is scored on
the same folds, and results do not depend on how runs are shared out between workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dr_models.benchmark.representations import SUPERVISED, Predictors, project
from dr_models.benchmark.settings import PAIR, SCHEMES, BenchmarkSettings
from dr_models.benchmark.store import Records
from dr_models.numerics.logistic.design import by_feature
from dr_models.phenotype.classifiers import Classifier, fit_classifiers
from dr_models.phenotype.folds import permute_labels
from dr_models.phenotype.metrics import matthews, predicted_class, score
from dr_models.phenotype.validation import cross_validate

REAL, PERMUTED = "real", "permuted"
STABILITY_REPEATS = 20  # of train90, whose 200 lasso models are compared


@dataclass(frozen=True)
class Labels:
    y: np.ndarray
    patients: np.ndarray


def run_names(scheme: str, settings: BenchmarkSettings) -> list[str]:
    if scheme == PAIR:
        return [f"{REAL} 0"]
    counts = {REAL: settings.n_repeats, PERMUTED: settings.n_permutations}
    return [f"{labels} {number}" for labels, count in counts.items() for number in range(count)]


def perform(
    runs: Sequence[str],
    scheme: str,
    kind: str,
    predictors: Predictors,
    labels: Sequence[Labels],
    settings: BenchmarkSettings,
) -> Records:
    """Each run's `scores` by penalty, and for some the predictors that the lasso selected."""
    fitter = _Fitter(kind, predictors, labels[0].y, settings)
    if scheme == PAIR:
        return {runs[0]: _test_on_second(fitter, labels[0], labels[1], settings)}
    return {run: _cross_validate(fitter, labels[0], scheme, run, settings.seed) for run in runs}


class _Fitter:
    """Fits on some rows of the predictors, and predicts others."""

    def __init__(
        self, kind: str, predictors: Predictors, real_y: np.ndarray, settings: BenchmarkSettings
    ) -> None:
        self._kind, self._settings = kind, settings
        self._x, self.names = np.vstack(predictors.values), predictors.names
        self._features = by_feature(self._x)
        self._projects_each_time = kind in SUPERVISED and not settings.as_published
        if kind in SUPERVISED and settings.as_published:
            self._project(np.arange(len(real_y)), real_y)

    def fit(self, rows: np.ndarray, labels: Labels, rng: np.random.Generator) -> dict[str, Classifier]:
        y, patients, settings = labels.y[rows], labels.patients[rows], self._settings
        if self._projects_each_time:
            self._project(rows, y)
        return fit_classifiers(
            self._features, rows, y, patients, settings.penalties, rng, settings.as_published
        )

    def predict(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray:
        return classifier.model.probability(self._features.T)[rows]

    def support(self, classifier: Classifier) -> list[str]:
        return self.names[classifier.model.coef != 0].tolist()

    def _project(self, rows: np.ndarray, y: np.ndarray) -> None:
        projected = project(self._kind, self._x, rows, y, self._settings)
        self._features, self.names = by_feature(projected.values[0]), projected.names


def _cross_validate(fitter: _Fitter, labels: Labels, scheme: str, run: str, seed: int) -> dict[str, Any]:
    which, number = run.split()
    streams = np.random.default_rng([seed, SCHEMES.index(scheme), which == PERMUTED, int(number)])
    rng, inner_rng = streams.spawn(2)
    if which == PERMUTED:
        labels = Labels(permute_labels(labels.y, labels.patients, rng), labels.patients)
    keeps_supports = which == REAL and scheme == "train90" and int(number) < STABILITY_REPEATS
    supports, sizes = [], []

    def fit_and_predict(train: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
        classifiers = fitter.fit(train, labels, inner_rng)
        sizes.append(len(fitter.names))
        if keeps_supports and "lasso" in classifiers:
            supports.append(fitter.support(classifiers["lasso"]))
        return {penalty: fitter.predict(classifier, test) for penalty, classifier in classifiers.items()}

    tested, probabilities = cross_validate(fit_and_predict, scheme, labels.y, labels.patients, rng)
    scores = {penalty: score(labels.y[tested], found) for penalty, found in probabilities.items()}
    return {"scores": scores, "supports": supports, "n_predictors": max(sizes)}


def _test_on_second(
    fitter: _Fitter, train: Labels, test: Labels, settings: BenchmarkSettings
) -> dict[str, Any]:
    """The null distribution comes from permuting the test study's labels against the same predictions."""
    classifiers = fitter.fit(np.arange(len(train.y)), train, np.random.default_rng(settings.seed))
    rng = np.random.default_rng([settings.seed, len(SCHEMES)])
    permuted = [permute_labels(test.y, test.patients, rng) for _ in range(settings.n_permutations)]
    scores, null = {}, {}
    for penalty, classifier in classifiers.items():
        probability = fitter.predict(classifier, len(train.y) + np.arange(len(test.y)))
        scores[penalty] = score(test.y, probability)
        null[penalty] = [matthews(y, predicted_class(probability)) for y in permuted]
    supports = [fitter.support(classifiers["lasso"])] if "lasso" in classifiers else []
    return {"scores": scores, "null": null, "supports": supports, "n_predictors": len(fitter.names)}
