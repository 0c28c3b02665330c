"""Fitting every method on a split's training rows, and scoring it on the test rows."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from tqdm import tqdm

from dr_models.analysis.survival.clinical import clinical_errors
from dr_models.analysis.survival.outcome import Outcome
from dr_models.analysis.survival.reducers import SupervisedNeuralPCA, SupervisedPCA, UnsupervisedPCA
from dr_models.analysis.survival.risk import Risk, fit_cox, fit_forest
from dr_models.errors import UserError, import_extra
from dr_models.numerics.cox import concordance
from dr_models.numerics.workers import as_finished, workers

log = logging.getLogger(__name__)

LINEAR, NEURAL = "supervised PCA", "supervised network"
UNSUPERVISED, SHUFFLED = "unsupervised PCA", "shuffled outcomes"
_IMPORTANCE_SHUFFLES = 10
_MAX_JOBS = 8


@dataclass(frozen=True)
class SurvivalSettings:
    n_genes: int | None = None
    max_p: float | None = None
    n_components: int = 3
    n_trees: int = 200  # 0 for the Cox model alone
    baselines: bool = True
    seed: int = 0
    jobs: int | None = None


@dataclass(frozen=True)
class Results:
    """Every table has a `split` column, counted from 1."""

    errors: pd.DataFrame  # method, model, n_genes, error
    components: pd.DataFrame  # method, component, explained_variance, importance_<model>
    chosen: pd.DataFrame  # gene (a column number)
    risks: pd.DataFrame  # row, risk, high_risk: the test rows under supervised PCA and the Cox model


def with_available_models(settings: SurvivalSettings) -> tuple[SurvivalSettings, str]:
    """Do without the forest if its extra is absent; the text then says how to get it."""
    try:
        if settings.n_trees:
            import_extra("sksurv.ensemble", "survival")
    except UserError as error:
        note = f"Only the Cox model is fitted, not the random survival forest. {error}"
        log.warning(note)
        return replace(settings, n_trees=0), note
    return settings, ""


def validate(
    x: np.ndarray,
    outcome: Outcome,
    splits: Sequence[np.ndarray],
    settings: SurvivalSettings,
    covariates: np.ndarray | None = None,
) -> Results:
    tasks = [
        (x, outcome, training, number, settings, covariates) for number, training in enumerate(splits, 1)
    ]
    return gather(validate_split, tasks, settings.jobs)


def gather(work: Callable[..., Results], tasks: Sequence[tuple], jobs: int | None) -> Results:
    """Call `work` on each tuple of arguments, side by side, and join the tables."""
    with workers(min(jobs or min(cpu_count(), _MAX_JOBS), len(tasks))):
        running = as_finished((number, work, *task) for number, task in enumerate(tasks))
        finished = dict(iter(tqdm(running, "Fitting", len(tasks), unit="split", disable=None)))
    parts = [vars(finished[number]) for number in range(len(tasks))]
    return Results(
        **{name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
    )


def validate_split(
    x: np.ndarray,
    outcome: Outcome,
    training: np.ndarray,
    number: int,
    settings: SurvivalSettings,
    covariates: np.ndarray | None = None,
) -> Results:
    rng = np.random.default_rng([settings.seed, number])
    seed, size = int(rng.integers(2**31)), settings.n_components

    def trial(reducer: SupervisedPCA, against: Outcome = outcome) -> _Trial:
        return _Trial(reducer, x, against, training, settings.n_trees, seed)

    linear = trial(SupervisedPCA(size, settings.n_genes, settings.max_p, seed))
    count = len(linear.reducer.selected_)
    trials = {LINEAR: linear, NEURAL: trial(SupervisedNeuralPCA(size, count, random_state=seed))}
    components = pd.concat([each.components(rng).assign(method=name) for name, each in trials.items()])
    if settings.baselines:
        trials[UNSUPERVISED] = trial(UnsupervisedPCA(size))
        # Noise may pass no p-value threshold, so there it gets as many genes as the real outcomes did.
        reducer = SupervisedPCA(size, count if settings.max_p else settings.n_genes, random_state=seed)
        trials[SHUFFLED] = trial(reducer, outcome.take(_shuffle_within(training, rng)))
    rows = [{"method": name, **row} for name, each in trials.items() for row in each.errors()]
    if covariates is not None:
        rows += clinical_errors(x, covariates, outcome, training, SupervisedPCA(size, count), rng)
    errors = pd.DataFrame(rows)
    tables = errors, components, pd.DataFrame({"gene": linear.reducer.selected_}), linear.risk_groups()
    return Results(*(table.assign(split=number) for table in tables))


def _shuffle_within(training: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A permutation that keeps each side's outcomes, and so its number of events, on that side."""
    rows = np.arange(len(training))
    for side in (training, ~training):
        rows[side] = rng.permutation(rows[side])
    return rows


class _Trial:
    """One reducer and the risk models on its components, all fitted on the training rows."""

    def __init__(
        self,
        reducer: SupervisedPCA,
        x: np.ndarray,
        outcome: Outcome,
        training: np.ndarray,
        n_trees: int,
        seed: int,
    ) -> None:
        learned = outcome.take(training)
        self.reducer = reducer.fit(x[training], learned)
        self.x, self.training, self.tested = x, training, outcome.take(~training)
        self.scores = reducer.transform(x)
        self.models = {"cox": fit_cox(self.scores[training], learned)}
        if n_trees:
            self.models["forest"] = fit_forest(self.scores[training], learned, n_trees, seed)

    def errors(self) -> list[dict[str, Any]]:
        held_out, n_genes = self.scores[None, ~self.training], len(self.reducer.selected_)
        return [
            {"model": name, "n_genes": n_genes, "error": self._errors(model, held_out)[0]}
            for name, model in self.models.items()
        ]

    def components(self, rng: np.random.Generator) -> pd.DataFrame:
        """Importance is the rise in test error when one component is shuffled among the test rows."""
        held_out = self.scores[~self.training]
        size = held_out.shape[1]
        shuffled = np.tile(held_out, (size, _IMPORTANCE_SHUFFLES, 1, 1))
        for component, copies in enumerate(shuffled):
            copies[..., component] = rng.permuted(copies[..., component], axis=1)
        versions = np.concatenate([held_out[None], *shuffled])
        table = pd.DataFrame({"component": np.arange(1, size + 1)})
        table["explained_variance"] = self.reducer.explained_variance(self.x[~self.training])
        for name, model in self.models.items():
            errors = self._errors(model, versions)
            table[f"importance_{name}"] = errors[1:].reshape(size, -1).mean(axis=1) - errors[0]
        return table

    def risk_groups(self) -> pd.DataFrame:
        risk = self.models["cox"](self.scores)
        risk = (risk - np.median(risk[self.training]))[~self.training]
        return pd.DataFrame({"row": np.flatnonzero(~self.training), "risk": risk, "high_risk": risk > 0})

    def _errors(self, model: Risk, versions: np.ndarray) -> np.ndarray:
        """1 - C for each version of the test rows' scores."""
        risks = model(np.concatenate(versions)).reshape(len(versions), -1)
        return np.array([1 - concordance(risk, *self.tested) for risk in risks])
