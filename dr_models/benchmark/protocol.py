"""One run: a cross-validation on real or permuted labels, or a test on another study.

A run's folds depend only on the seed, the scheme and the run's name. So every representation is scored on
the same folds, and results do not depend on how runs are shared out between workers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dr_models.benchmark.representations import SUPERVISED, Predictors, project
from dr_models.benchmark.settings import BATCHES, PAIR, SCHEMES, TRANSFERS, BenchmarkSettings
from dr_models.benchmark.store import Records
from dr_models.phenotype.folds import LEAVE_ONE_OUT, permuted
from dr_models.phenotype.harmonise import harmonise
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.metrics import lead_metric, score, score_within
from dr_models.phenotype.penalties import WEIGHTED_RIDGE, Fitted
from dr_models.phenotype.validation import Learner, cross_validate

REAL, PERMUTED = "real", "permuted"
STABILITY_REPEATS = 20  # of train90, whose 200 lasso models are compared


def run_names(scheme: str, settings: BenchmarkSettings) -> list[str]:
    if scheme in TRANSFERS:
        return [f"{REAL} 0"]
    counts = {REAL: 1 if scheme == BATCHES else settings.n_repeats, PERMUTED: settings.n_permutations}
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
    train = _joined(labels[:-1]) if len(labels) > 1 else labels[0]
    fitter = _Fitter(kind, scheme, predictors, train.y, settings)
    if scheme in TRANSFERS:
        return {runs[0]: _test_on_last(fitter, scheme, train, labels[-1], settings)}
    return {run: _cross_validate(fitter, train, scheme, run, settings.seed) for run in runs}


def _joined(parts: Sequence[Labels]) -> Labels:
    """Several training studies as one."""
    if len(parts) == 1:
        return parts[0]
    cohorts = np.repeat(np.arange(len(parts)), [len(part.y) for part in parts])
    patients = np.concatenate([part.patients for part in parts]) * len(parts) + cohorts
    return Labels(np.concatenate([part.y for part in parts]), patients, cohorts)


class _Fitter:
    """Fits on some rows of the predictors, and predicts others."""

    def __init__(
        self, kind: str, scheme: str, predictors: Predictors, real_y: np.ndarray, settings: BenchmarkSettings
    ) -> None:
        self.kind, self._settings = kind, settings
        self._x, self.names = np.vstack(predictors.values), predictors.names
        # Within a study the paper takes the genes as they are, and `fit` standardises each sample.
        self._use(self._x, as_fit_does=kind == "gene" and scheme in SCHEMES)
        self._projects_each_time = kind in SUPERVISED and not settings.as_published
        if kind in SUPERVISED and settings.as_published:
            self._project(np.arange(len(real_y)), real_y)

    def fit(self, rows: np.ndarray, labels: Labels, rng: np.random.Generator) -> dict[str, Fitted]:
        """`labels` are those of the rows."""
        if self._projects_each_time:
            self._project(rows, labels.y)
        return self._papers.fit(rows, labels, rng) | self._weighted.fit(rows, labels, rng)

    def predict(self, fitted: Fitted, rows: np.ndarray) -> np.ndarray:
        return fitted.model.predict((self._weighted if fitted.penalty == WEIGHTED_RIDGE else self._papers).x)[
            rows
        ]

    def support(self, fitted: Fitted) -> list[str]:
        return self.names[fitted.model.coef != 0].tolist()

    def support_in(self, rows: np.ndarray, labels: Labels, rng: np.random.Generator) -> list[str]:
        """What a lasso selects in other rows, from the predictors as they stand."""
        lasso = Learner(self._papers.x, ["lasso"], as_published=self._settings.as_published)
        return self.support(lasso.fit(rows, labels, rng)["lasso"])

    def _project(self, rows: np.ndarray, y: np.ndarray) -> None:
        projected = project(self.kind, self._x, rows, y, self._settings)
        self.names = projected.names
        self._use(projected.values[0])

    def _use(self, x: np.ndarray, as_fit_does: bool = False) -> None:
        as_published, penalties = self._settings.as_published, self._settings.penalties
        papers = [name for name in penalties if name != WEIGHTED_RIDGE]
        # All of a study's principal components, standardised, put every sample equally far from every
        # other. A ridge then has no likeness to go by, so it gets them with the variances that they have.
        self._papers = Learner(
            x, papers, as_published=as_published, scale_ridge=as_published or self.kind != "pca"
        )
        weighted = [name for name in penalties if name == WEIGHTED_RIDGE]
        self._weighted = Learner(harmonise(x, "sample") if weighted and as_fit_does else x, weighted)


def _cross_validate(fitter: _Fitter, labels: Labels, scheme: str, run: str, seed: int) -> dict[str, Any]:
    which, number = run.split()
    streams = np.random.default_rng([seed, (*SCHEMES, BATCHES).index(scheme), which == PERMUTED, int(number)])
    rng, inner_rng = streams.spawn(2)
    if which == PERMUTED:
        labels = permuted(labels, rng)
    keeps_supports = which == REAL and scheme == "train90" and int(number) < STABILITY_REPEATS
    supports, sizes = [], []

    def fit_and_predict(train: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
        models = fitter.fit(train, labels.take(train), inner_rng)
        sizes.append(len(fitter.names))
        if keeps_supports and "lasso" in models:
            supports.append(fitter.support(models["lasso"]))
        return {penalty: fitter.predict(fitted, test) for penalty, fitted in models.items()}

    rows, predictions = cross_validate(
        fit_and_predict, LEAVE_ONE_OUT if scheme == BATCHES else scheme, labels, rng
    )
    tested = labels.take(rows)
    scores = {
        penalty: score_within(tested.y, found, tested.cohorts) for penalty, found in predictions.items()
    }
    return {"scores": scores, "supports": supports, "n_predictors": max(sizes)}


def _test_on_last(
    fitter: _Fitter, scheme: str, train: Labels, test: Labels, settings: BenchmarkSettings
) -> dict[str, Any]:
    """The null distribution comes from permuting the test study's labels against the same predictions."""
    models = fitter.fit(np.arange(len(train.y)), train, np.random.default_rng(settings.seed))
    rng, rows = np.random.default_rng([settings.seed, len(SCHEMES)]), len(train.y) + np.arange(len(test.y))
    shuffled = [permuted(test, rng).y for _ in range(settings.n_permutations)]
    scores, null = {}, {}
    for penalty, fitted in models.items():
        prediction = fitter.predict(fitted, rows)
        scores[penalty] = score(test.y, prediction)
        null[penalty] = [score(y, prediction)[lead_metric(scores[penalty])] for y in shuffled]
    supports = [fitter.support(models["lasso"])] if "lasso" in models and scheme == PAIR else []
    if supports and fitter.kind not in ("gene", "encoder"):  # whose predictors are the training study's own
        supports.append(fitter.support_in(rows, test, np.random.default_rng(settings.seed)))
    return {"scores": scores, "null": null, "supports": supports, "n_predictors": len(fitter.names)}
