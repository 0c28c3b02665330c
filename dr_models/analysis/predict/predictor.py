"""A fitted predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.features import Features, restore_level
from dr_models.analysis.predict.guards import Profile, check_share
from dr_models.data.coverage import MIN_COVERAGE
from dr_models.data.fingerprints import fingerprint
from dr_models.data.genes import align_genes
from dr_models.data.study import as_log2
from dr_models.encoder.sketch import Sketch
from dr_models.errors import UserError, examples
from dr_models.numerics.logistic.paths import LinearModel
from dr_models.phenotype.metrics import predicted_class

_LEAST_TO_STANDARDISE = 0.25  # of the genes
_NORMAL_MEDIAN = 0.6745  # of absolute z-scores


@dataclass(frozen=True)
class Predictor:
    """A penalised logistic model of the second class. Arrays have an entry for each of `features.names`."""

    classes: tuple[str, str]
    features: Features
    model: LinearModel
    mean: np.ndarray  # over the training samples
    spread: np.ndarray
    profile: Profile
    latent_names: dict[str, str]  # what each latent stands for
    probes: dict[str, str]  # gene -> the probe that stood for it in training
    training_samples: Sketch
    summary: dict[str, Any]  # of the training study, the penalty and the cross-validation

    @property
    def genes(self) -> list[str]:
        return self.features.genes

    def predict(self, frame: Any, n_drivers: int = 5) -> pd.DataFrame:
        """One row for each sample, whatever the other samples are.

        Parameters
        ----------
        frame
            A DataFrame of log2 expression, samples x genes; or an AnnData on any scale.
        n_drivers
            How many of the features that moved each sample most to list.
        """
        frame = as_log2(frame, self)
        values = align_genes(frame, self.features.genes)
        self._check(values, frame)
        x = self.features(frame)
        if self.features.harmonise == "sample" and not self.features.encoder:
            x = restore_level(x, self.mean, self.spread)
        filled = np.where(np.isnan(x), self.mean, x)
        probability, encoder = self.model.probability(filled), self.features.encoder
        table = {
            "sample": frame.index,
            "predicted": np.take(self.classes, predicted_class(probability)),
            f"p_{self.classes[0]}": 1 - probability,
            f"p_{self.classes[1]}": probability,
            "distance": self._distance(x),
            "seen_by_predictor": self.training_samples.contain(
                frame.index, fingerprint(values, self.features.genes)
            ),
            **({"seen_by_encoder": encoder.seen(frame)} if encoder else {}),
            **self._drivers(filled, n_drivers),
        }
        return pd.DataFrame(table)

    def coefficients(self) -> pd.DataFrame:
        """The features in use, by their effect on the log-odds over one standard deviation."""
        table = pd.DataFrame(
            {
                "feature": self._labels(),
                "coefficient": self.model.coef,
                "per_sd": self.model.coef * self.spread,
            }
        )
        return table[self.model.coef != 0].sort_values("per_sd", key=abs, ascending=False, kind="stable")

    def _labels(self) -> np.ndarray:
        named = self.latent_names
        return np.array([f"{f}: {named[f]}" if f in named else f for f in self.features.names], object)

    def _drivers(self, x: np.ndarray, count: int) -> dict[str, np.ndarray]:
        """Each sample's largest terms of the log-odds, measured from the mean training sample."""
        used = np.flatnonzero(self.model.coef)
        effects, labels = (x[:, used] - self.mean[used]) * self.model.coef[used], self._labels()[used]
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
                weights = pd.Series(np.abs(self.model.coef) * self.spread, genes)
                check_share(frame, measured, weights, "weight", MIN_COVERAGE)
        self.profile.check(values, frame.index)
