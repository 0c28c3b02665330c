"""Supervised PCA and its Cox model, fitted on all patients, as a predictor that `predict` can apply."""

from typing import Any

import numpy as np

from dr_models.analysis.predict.drivers import latent_names
from dr_models.analysis.predict.features import Features
from dr_models.analysis.predict.predictor import RISK_GROUPS, Predictor
from dr_models.analysis.survival.cohort import Cohort
from dr_models.analysis.survival.reducers import SupervisedPCA, centre
from dr_models.analysis.survival.validation import SurvivalSettings
from dr_models.numerics.cox import cox_coefficients
from dr_models.numerics.linear import LinearModel


def fit_risk_model(cohort: Cohort, settings: SurvivalSettings, error: float) -> Predictor:
    """Its score is the log hazard ratio to the median patient. `error` is the method's on the splits."""
    x, log2, encoder = cohort.features.to_numpy(float), cohort.log2, cohort.encoder
    reducer = SupervisedPCA(settings.n_components, settings.n_genes, settings.max_p, settings.seed)
    components = reducer.fit(x, cohort.outcome).transform(x)
    coef = np.zeros(x.shape[1])
    coef[reducer.selected_] = cox_coefficients(components, *cohort.outcome) @ reducer.components_
    x = np.add(*centre(x))  # with the gaps filled
    summary: dict[str, Any] = {
        "study": cohort.path.name,
        "n_samples": len(log2),
        "n_patients": len(x),
        "n_events": int(cohort.outcome.event.sum()),
        "time": cohort.columns.time,
        "event": cohort.columns.event,
        "encoder": encoder.name if encoder else None,
        "penalty": "supervised PCA",
        "seed": settings.seed,
        "cross_validation": {} if np.isnan(error) else {"concordance": 1 - error},
    }
    model = LinearModel(coef, -float(np.median(x @ coef)), continuous=True)
    features = Features(list(map(str, log2.columns)), "none", encoder)  # as the splits had them
    names = latent_names(encoder, None)
    return Predictor.of(model, RISK_GROUPS, features, log2, x, cohort.probes, summary, names)
