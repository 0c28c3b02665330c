"""A study's cross-validated predictions, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from dr_models.phenotype.harmonise import fill_missing
from dr_models.phenotype.labels import Labels, varies
from dr_models.phenotype.metrics import predicted_class, score, score_within
from dr_models.phenotype.penalties import L1_RATIOS, SELECTED, Fitted
from dr_models.phenotype.ridge import fit_covariates, fit_weighted_ridge
from dr_models.phenotype.validation import Learner, cross_validate

EXPRESSION, COVARIATES, BOTH = "expression", "covariates", "both"
_BOOTSTRAPS = 1000


class Trainer:
    """Fits one kind of model on some rows. Gaps in the features are filled from those rows alone."""

    def __init__(self, x: np.ndarray, labels: Labels, penalty: str, covariates: np.ndarray | None) -> None:
        self.labels, self._penalty, self._covariates = labels, penalty, covariates
        self._learner = Learner(x, list(L1_RATIOS) if penalty == SELECTED else [penalty])
        self._has_gaps = bool(np.isnan(x.sum()))

    def fit(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[Fitted, np.ndarray]:
        """The model, and all the features as it saw them."""
        learner = self._learner
        if self._has_gaps:
            learner = Learner(fill_missing(learner.x, learner.x[rows]), learner.penalties)
        return learner.fit(rows, self.labels.take(rows), rng)[self._penalty], learner.x

    def fit_and_predict(
        self, train: np.ndarray, test: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        fitted, x = self.fit(train, rng)
        predictions = {EXPRESSION: fitted.model.predict(x[test])}
        if self._covariates is not None:
            covariates, labels = standardised(self._covariates, train), self.labels.take(train)
            both = fit_weighted_ridge(x, train, labels, rng.spawn(1)[0], covariates[train])
            predictions[COVARIATES] = fit_covariates(covariates[train], labels).predict(covariates[test])
            predictions[BOTH] = both.predict(np.hstack([x[test], covariates[test]]))
        return predictions


def standardised(covariates: np.ndarray, training: np.ndarray) -> np.ndarray:
    """By the training rows, whose mean also stands in for an unknown value."""
    filled = fill_missing(covariates, covariates[training])
    spread = filled[training].std(0)
    return (filled - filled[training].mean(0)) / np.where(spread > 1e-10, spread, np.inf)


@dataclass(frozen=True)
class HeldOut:
    labels: Labels
    predictions: dict[str, np.ndarray]  # by model: repeats x samples, and x classes for three or more

    @classmethod
    def of(cls, trainer: Trainer, scheme: str, repeats: int, seed: int) -> "HeldOut":
        runs = []
        for repeat in tqdm(range(repeats), "Cross-validating", disable=None, leave=False, delay=1):
            rng = np.random.default_rng([seed, 1, repeat])
            tested, found = cross_validate(
                partial(trainer.fit_and_predict, rng=rng), scheme, trainer.labels, rng
            )
            runs.append({name: values[np.argsort(tested)] for name, values in found.items()})
        return cls(trainer.labels, {name: np.stack([run[name] for run in runs]) for name in runs[0]})

    def scores(self, model: str = EXPRESSION) -> dict[str, float]:
        """The mean over the repeats."""
        y, cohorts = self.labels.y, self.labels.cohorts
        each = [score_within(y, run, cohorts) for run in self.predictions[model]]
        # A cohort of one class adds nothing to the MCC, so its mistakes must show elsewhere.
        return _mean(each) | ({} if cohorts is None else self._accuracy(model, slice(None)))

    def by_cohort(self, names: Sequence[str]) -> list[dict[str, Any]]:
        rows = []
        for code, name in enumerate(names):
            y = self.labels.y[is_in := np.flatnonzero(self.labels.cohorts == code)]
            scores = (
                _mean([score(y, run[is_in]) for run in self.predictions[EXPRESSION]]) if varies(y) else {}
            )
            rows.append({"cohort": name, "n": len(y)} | self._accuracy(EXPRESSION, is_in) | scores)
        return rows

    def _accuracy(self, model: str, rows: np.ndarray | slice) -> dict[str, float]:
        if not self.labels.n_classes:
            return {}
        is_right = [predicted_class(run[rows]) == self.labels.y[rows] for run in self.predictions[model]]
        return {"accuracy": float(np.mean(is_right))}

    def gain(self, seed: int) -> dict[str, Any]:
        """How much expression lowers the covariates' squared error, with a bootstrap over patients.

        That error is a proper score. AUROC is not, and falls below chance for useless covariates.
        """
        labels = self.labels
        truth = labels.targets() if labels.n_classes > 2 else labels.y
        unit = 2 if labels.n_classes > 2 else 1 if labels.n_classes else labels.y.var()
        alone, both = (np.square(self.predictions[name] - truth).mean(0) for name in (COVARIATES, BOTH))
        gains = (alone - both).reshape(len(truth), -1).sum(1) / unit
        totals, sizes = np.bincount(labels.patients, gains), np.bincount(labels.patients)
        drawn = np.random.default_rng(seed).integers(len(sizes), size=(_BOOTSTRAPS, len(sizes)))
        low, high = np.quantile(totals[drawn].sum(1) / sizes[drawn].sum(1), [0.025, 0.975]).tolist()
        metric = "one_minus_brier" if labels.n_classes else "r2"
        return {"metric": metric, "difference": float(gains.mean()), "low": low, "high": high}


def _mean(each: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([scores[name] for scores in each])) for name in each[0]}
