"""A fitted predictor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.features import Features, restore_level
from dr_models.analysis.predict.guards import Profile, check_share, check_tissue
from dr_models.analysis.predict.threshold import Prevalence, shift_by_prevalence, shift_by_reference
from dr_models.analysis.predict.tissues import Ranges, other_tissue, training_ranges
from dr_models.data.covariates import is_unknown
from dr_models.data.coverage import MIN_COVERAGE
from dr_models.data.fingerprints import fingerprint
from dr_models.data.genes import align_genes
from dr_models.data.study import as_log2
from dr_models.data.tables import to_numbers
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.sketch import Sketch
from dr_models.errors import UserError, examples
from dr_models.numerics.linear import LinearModel, by_class, probabilities
from dr_models.phenotype.metrics import predicted_class
from dr_models.phenotype.studies import CLASSES, CONTINUOUS
from dr_models.report.sentences import listed

SURVIVAL = "survival"
RISK_GROUPS = ("low", "high")
_LEAST_TO_STANDARDISE = 0.25  # of the genes
_NORMAL_MEDIAN = 0.6745  # of absolute z-scores


@dataclass(frozen=True)
class Predictor:
    """A linear model of classes, of a continuous outcome or of the log hazard.

    Arrays have an entry for each of `features.names`.
    """

    classes: tuple[str, ...]  # none for a continuous outcome; RISK_GROUPS for survival
    features: Features
    model: LinearModel
    mean: np.ndarray  # over the training samples
    spread: np.ndarray
    profile: Profile
    latent_names: dict[str, str]  # what each latent stands for
    probes: dict[str, str]  # gene -> the probe that stood for it in training
    training_samples: Sketch
    summary: dict[str, Any]  # of the training study, the penalty and the cross-validation
    tissues: Ranges = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: LinearModel,
        classes: tuple[str, ...],
        features: Features,
        log2: pd.DataFrame,
        x: np.ndarray,
        probes: Mapping[str, str],
        summary: dict[str, Any],
        latent_names: dict[str, str],
        groups: np.ndarray | None = None,
    ) -> "Predictor":
        """A model with what it must know of its training samples: their `log2` values, and `x`, its rows.

        Each of the samples' `groups` may be of another tissue.
        """
        values, genes, mean = log2.to_numpy(), features.genes, x.mean(0)
        squares = sum(np.square(block - mean).sum(0) for block in np.array_split(x, len(x) // 256 + 1))
        return cls(
            classes,
            features,
            model,
            mean,
            np.sqrt(squares / len(x)),
            Profile.measure(values),
            latent_names,
            {**(features.encoder.probes if features.encoder else {}), **probes},
            Sketch.of(TrainingSamples(list(map(str, log2.index)), fingerprint(values, genes))),
            summary,
            training_ranges(values, genes, np.zeros(len(values)) if groups is None else groups),
        )

    @property
    def genes(self) -> list[str]:
        return self.features.genes

    @property
    def outcome(self) -> str:
        return CLASSES if not self.model.continuous else SURVIVAL if self.classes else CONTINUOUS

    def predict(self, frame: Any, n_drivers: int = 5, *, any_tissue: bool = False) -> pd.DataFrame:
        """One row for each sample, whatever the other samples are.

        Parameters
        ----------
        frame
            A DataFrame of log2 expression, samples x genes; or an AnnData on any scale.
        n_drivers
            How many of the features that moved each sample most to list.
        any_tissue
            Only warn, where most samples seem to be of another tissue than the training study's.
        """
        table = self.tabulate(as_log2(frame, self), n_drivers)
        check_tissue(table["sample"], table["other_tissue"], any_tissue)
        return table

    def for_cohort(
        self, frame: Any, *, reference: Any = None, prevalence: Prevalence | None = None
    ) -> "Predictor":
        """The predictor with its threshold moved to suit a new cohort. The ranking stays as it is.

        Parameters
        ----------
        frame
            The cohort, as `predict` takes it.
        reference
            The known outcomes of a few of its samples, as a Series or a mapping from their ids.
        prevalence
            Or the classes' shares in it, such as {"RA": 0.3}.
        """
        frame = as_log2(frame, self)
        known = None if reference is None else pd.Series(reference).rename(index=str)
        if known is not None and len(absent := known.index.difference(frame.index.astype(str))):
            raise UserError(
                f"The reference samples {examples(absent)} are not in the study. Check their ids."
            )
        labels = None if known is None else known.reindex(frame.index.astype(str))
        return self.shifted(self.scores(frame), labels, prevalence)

    def shifted(
        self, scores: np.ndarray, labels: pd.Series | None, prevalence: Prevalence | None
    ) -> "Predictor":
        """As `for_cohort`, from its samples' `scores` and their `labels`, of which most are empty."""
        if labels is not None and prevalence is None:
            y = self.read_labels(labels, "The reference")
            if not (known := ~np.isnan(y)).any():
                raise UserError(
                    "The reference labels none of the samples. Give it the columns sample and label."
                )
            shift = shift_by_reference(scores[known], y[known], self.classes)
        elif labels is None and prevalence is not None:
            shift = shift_by_prevalence(scores, prevalence, self.classes)
        else:
            raise UserError("Give either --reference or --prevalence.")
        return replace(self, model=replace(self.model, intercept=self.model.intercept + shift))

    def read_labels(self, labels: pd.Series, source: object) -> np.ndarray:
        """Each label's position in `classes`, or its value for a continuous outcome; NaN if it is empty."""
        if not self.classes:
            return to_numbers(labels.rename("label"))
        labels = labels.astype(object).where(labels.notna(), "").astype(str)
        folded, places = labels.str.casefold(), {name.casefold(): at for at, name in enumerate(self.classes)}
        folded = folded.mask(is_unknown(labels) & ~folded.isin(list(places)), "")
        if not folded.isin([*places, ""]).all():
            raise UserError(
                f"{source} gives the samples {examples(filter(None, labels.unique()))}, and the predictor "
                f"knows {listed(self.classes)}. Rename labels with --merge, or leave the other samples "
                "out with --classes."
            )
        return folded.map(places).to_numpy(float)

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """The model's linear scores, for log2 expression."""
        return self.model.scores(self._filled(self._read(frame)[1]))

    def tabulate(self, frame: pd.DataFrame, n_drivers: int) -> pd.DataFrame:
        """As `predict`, for a part of a study, and so without a verdict on its tissue."""
        values, x = self._read(frame)
        filled, encoder = self._filled(x), self.features.encoder
        scores = self.model.scores(filled)
        table = {
            "sample": frame.index,
            **self.columns(scores if self.model.continuous else probabilities(scores)),
            "distance": self._distance(x),
            "other_tissue": other_tissue(values, self.genes, self.tissues),
            "seen_by_predictor": self.training_samples.contain(frame.index, fingerprint(values, self.genes)),
            **({"seen_by_encoder": encoder.seen(frame)} if encoder else {}),
            **self._drivers(filled, scores, n_drivers),
        }
        return pd.DataFrame(table)

    def columns(self, prediction: np.ndarray) -> dict[str, np.ndarray]:
        """What `model.predict` gave, as the columns of a table."""
        if self.outcome == CONTINUOUS:
            return {"predicted": prediction}
        if self.outcome == SURVIVAL:
            return {"predicted": np.take(self.classes, prediction > 0), "risk": prediction}
        each = zip(self.classes, by_class(prediction).T, strict=True)
        return {"predicted": np.take(self.classes, predicted_class(prediction))} | {
            f"p_{name}": p for name, p in each
        }

    def prediction_in(self, table: pd.DataFrame) -> np.ndarray:
        """The reverse of `columns`."""
        if self.outcome != CLASSES:
            return table["risk" if self.outcome == SURVIVAL else "predicted"].to_numpy(float)
        each = table[[f"p_{name}" for name in self.classes]].to_numpy(float)
        return each[:, 1] if len(self.classes) == 2 else each

    def coefficients(self) -> pd.DataFrame:
        """The features in use, by their effect on the score over one standard deviation."""
        coef = self._coef_by_score()
        rows, columns = np.nonzero(coef)
        table = {
            "feature": self._labels()[rows],
            **({"class": np.take(self.classes, columns)} if coef.shape[1] > 1 else {}),
            "coefficient": coef[rows, columns],
            "per_sd": coef[rows, columns] * self.spread[rows],
        }
        return pd.DataFrame(table).sort_values("per_sd", key=abs, ascending=False, kind="stable")

    def _coef_by_score(self) -> np.ndarray:
        return self.model.coef.reshape(len(self.mean), -1)

    def _read(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The checked log2 values of the genes, and the features; both with NaN where missing."""
        values = align_genes(frame, self.genes)
        self._check(values, frame)
        x = self.features(frame)
        if self.features.harmonise == "sample" and not self.features.encoder:
            x = restore_level(x, self.mean, self.spread)
        return values, x

    def _filled(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(x), self.mean, x)

    def _labels(self) -> np.ndarray:
        named = self.latent_names
        return np.array([f"{f}: {named[f]}" if f in named else f for f in self.features.names], object)

    def _drivers(self, x: np.ndarray, scores: np.ndarray, count: int) -> dict[str, np.ndarray]:
        """Each sample's largest terms of its score, or its class's, from the mean training sample."""
        coef = self._coef_by_score()
        used, called = np.flatnonzero(coef.any(1)), scores.reshape(len(x), -1).argmax(1)
        effects, labels = (x[:, used] - self.mean[used]) * coef[used].T[called], self._labels()[used]
        columns = {}
        for rank, chosen in enumerate(np.argsort(-np.abs(effects), axis=1, kind="stable").T[:count], 1):
            effect = effects[np.arange(len(x)), chosen]
            columns[f"driver_{rank}"] = np.where(effect != 0, labels[chosen], "")
            columns[f"effect_{rank}"] = effect
        return columns

    def _distance(self, x: np.ndarray) -> np.ndarray:
        """The typical feature's distance from its training mean, scaled to be near 1 in training."""
        # The floor keeps genes that were all but silent in training from deciding it.
        spread = np.maximum(self.spread, self.spread.mean() / 2 + 1e-12)
        z = np.ma.masked_invalid(np.abs(x - self.mean) / spread)
        return np.ma.filled(np.ma.median(z, axis=1), np.nan) / _NORMAL_MEDIAN

    def _check(self, values: np.ndarray, frame: pd.DataFrame) -> None:
        if not len(frame):
            raise UserError("There are no samples to predict.")
        if (infinite := np.isinf(values).any(1)).any():
            raise UserError(f"The samples {examples(frame.index[infinite])} have infinite values.")
        measured, genes = ~np.isnan(values), self.features.genes
        if not self.features.encoder:  # which checks its own genes
            if self.features.harmonise == "sample":
                check_share(frame, measured, pd.Series(1.0, genes), "genes", _LEAST_TO_STANDARDISE)
            if self.model.coef.any():
                weights = pd.Series(np.abs(self._coef_by_score()).sum(1) * self.spread, genes)
                check_share(frame, measured, weights, "weight", MIN_COVERAGE)
        self.profile.check(values, frame.index)
