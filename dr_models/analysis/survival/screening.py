"""Choosing genes by their Cox Wald statistic, and choosing how many."""

import numpy as np
import pandas as pd
import torch

from dr_models.analysis.survival.outcome import Outcome
from dr_models.numerics.cox import concordance, cox_coefficients, cox_wald
from dr_models.numerics.pca import principal_axes

# The smallest suits uncorrelated features, such as latents, where PCA would dilute a lone strong one.
GENE_COUNTS = (3, 10, 25, 50, 100, 200, 400, 800)
N_FOLDS = 5
_LARGE = 1500


def rank_genes(x: np.ndarray, outcome: Outcome) -> tuple[np.ndarray, pd.DataFrame]:
    """The columns that have a finite Cox estimate, strongest first; and every column's fit."""
    fits = cox_wald(x, *outcome)
    strength = fits["z"].abs().to_numpy()
    return np.argsort(-strength, kind="stable")[: np.isfinite(strength).sum()], fits


def leading_axes(centred: np.ndarray, n_components: int) -> np.ndarray:
    """Of a large matrix in single precision, where a few axes need no full eigendecomposition."""
    rows = torch.from_numpy(centred)
    rows = rows.float() if min(rows.shape) > _LARGE else rows
    return principal_axes(rows, int(n_components)).axes.double().numpy()


def deal_folds(event: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each patient's fold, with the events spread evenly."""
    return np.argsort(np.lexsort((rng.random(len(event)), event))) % N_FOLDS


def tune_gene_count(x: np.ndarray, outcome: Outcome, n_components: int, rng: np.random.Generator) -> int:
    """The count whose components give a Cox model the best cross-validated concordance.

    Genes are ranked afresh within each fold.
    """
    counts = sorted({min(max(count, n_components), x.shape[1]) for count in GENE_COUNTS})
    folds = deal_folds(outcome.event, rng)
    totals = np.zeros(len(counts))
    for fold in range(N_FOLDS):
        held_out = folds == fold
        if len(counts) > 1 and outcome.event[held_out].any() and outcome.event[~held_out].any():
            totals += np.nan_to_num(_fold_concordances(x, outcome, held_out, counts, n_components))
    return counts[totals.argmax()]


def _fold_concordances(
    x: np.ndarray, outcome: Outcome, held_out: np.ndarray, counts: list[int], n_components: int
) -> np.ndarray:
    learned, tested = outcome.take(~held_out), outcome.take(held_out)
    genes = rank_genes(x[~held_out], learned)[0][: counts[-1]]
    centred = x[:, genes] - x[:, genes][~held_out].mean(axis=0)
    results = np.zeros(len(counts))
    for index, count in enumerate(counts if len(genes) else []):
        scores = centred[:, :count] @ leading_axes(centred[~held_out, :count], n_components).T
        results[index] = concordance(
            scores[held_out] @ cox_coefficients(scores[~held_out], *learned), *tested
        )
    return results
