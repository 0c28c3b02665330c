"""What expression adds to clinical covariates, on one split."""

from contextlib import suppress
from typing import Any

import numpy as np

from dr_models.analysis.survival.outcome import Outcome
from dr_models.analysis.survival.reducers import SupervisedPCA
from dr_models.analysis.survival.risk import fit_cox
from dr_models.analysis.survival.screening import N_FOLDS, deal_folds
from dr_models.errors import UserError
from dr_models.numerics.cox import concordance
from dr_models.phenotype.harmonise import fill_missing

COVARIATES, BOTH = "covariates alone", "covariates and supervised PCA"


def clinical_errors(
    x: np.ndarray,
    covariates: np.ndarray,
    outcome: Outcome,
    training: np.ndarray,
    reducer: SupervisedPCA,
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    """The test errors of Cox models on the covariates, without and with the risk from expression.

    A training patient's risk comes from a model that did not see them (Tibshirani and Efron 2002).
    Otherwise it would have been fitted to their outcome, and would crowd the covariates out.
    """
    covariates, rows = fill_missing(covariates, covariates[training]), np.flatnonzero(training)
    folds, risk = deal_folds(outcome.event[rows], rng), np.zeros(len(x))
    splits = [(rows[folds != fold], rows[folds == fold]) for fold in range(N_FOLDS)]
    for learn, apply in [*splits, (rows, np.flatnonzero(~training))]:
        with suppress(UserError):  # a fold with no event to learn from leaves the risk at 0
            scores = reducer.fit(x[learn], outcome.take(learn)).transform(x)
            risk[apply] = fit_cox(scores[learn], outcome.take(learn))(scores[apply])
    errors = []
    for method, terms, n_genes in [
        (COVARIATES, covariates, 0),
        (BOTH, np.column_stack([covariates, risk]), reducer.n_genes),
    ]:
        predicted = fit_cox(terms[training], outcome.take(training))(terms[~training])
        error = 1 - concordance(predicted, *outcome.take(~training))
        errors.append({"method": method, "model": "cox", "n_genes": n_genes, "error": error})
    return errors
