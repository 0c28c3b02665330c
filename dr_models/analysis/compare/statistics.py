"""The tests: one moderated linear model for each latent, in which no patient counts twice."""

import itertools
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.analysis.compare.design import Design
from dr_models.errors import UserError, examples
from dr_models.numerics.fdr import benjamini_hochberg
from dr_models.numerics.moderated import (
    Confounded,
    ModeratedFit,
    NoResiduals,
    consensus_correlation,
    moderated_fit,
)


@dataclass(frozen=True)
class Tests:
    latents: pd.DataFrame  # one test a latent
    pairs: pd.DataFrame | None  # of every two groups, where there are more than two
    method: str


def run_tests(latents: pd.DataFrame, design: Design, patients: pd.Series) -> Tests:
    try:
        fit, method = _fit(latents, design, patients)
    except Confounded:
        raise UserError(
            f"'{design.variable}' cannot be told apart from {', '.join(design.adjusted_for)}: knowing "
            "one gives the other. No test can separate them; compare groups that share these values."
        ) from None
    except NoResiduals:
        raise UserError(
            f"{patients.nunique()} patients are too few for this comparison. Add samples, or adjust for less."
        ) from None
    if len(design.groups) <= 2:
        contrast = " - ".join(design.groups[::-1]) or f"per unit of {design.variable}"
        table = _contrast(fit, np.ones(1), latents.columns).assign(contrast=contrast)
        table["effect_in_sd"] *= 1 if design.groups else design.labels.std()
        return Tests(table, None, method)

    means = np.vstack([np.zeros(latents.shape[1]), fit.effects])
    names, weights = np.array(design.groups, object), np.eye(len(means))[:, 1:]
    f, p = fit.any_term()
    table = _table(latents.columns, np.ptp(means, axis=0), fit, {"f": f}, p)
    pairs = [
        _contrast(fit, weights[later] - weights[earlier], latents.columns).assign(
            contrast=f"{names[later]} - {names[earlier]}"
        )
        for earlier, later in itertools.combinations(range(len(means)), 2)
    ]
    contrast = names[means.argmax(0)] + " - " + names[means.argmin(0)]
    return Tests(table.assign(contrast=contrast), pd.concat(pairs, ignore_index=True), method)


def _fit(latents: pd.DataFrame, design: Design, patients: pd.Series) -> tuple[ModeratedFit, str]:
    # A patient's replicates of one condition are one observation, however many there are.
    keys = [patients.to_numpy(), design.labels.to_numpy()]
    means = [each.groupby(keys, sort=False).mean() for each in (latents, design.terms, design.covariates)]
    values, terms, covariates = (each.to_numpy(float) for each in means)
    blocks = pd.factorize(means[0].index.get_level_values(0))[0]
    sizes = means[0].index.get_level_values(1).value_counts()
    if design.groups and len(lone := sizes.index[sizes < 2]):
        raise UserError(
            f"All samples of {examples(lone)} come from one patient, so a difference could be that "
            "patient's own. Leave the group out with --classes; if the ids are no patients, pass "
            "--patient none."
        )
    method = "Replicates of a patient are averaged. " if len(values) < len(latents) else ""
    counts = np.bincount(blocks)
    if counts.max() == 1:
        return moderated_fit(values, terms, covariates, blocks), f"{method}Each patient counts once."
    if counts.min() > 1:
        with suppress(Confounded):  # some groups have no patient in common
            fit = moderated_fit(values, terms, covariates, blocks, 1)
            return fit, f"{method}The samples are paired: each patient is compared with themselves."
    correlation = consensus_correlation(values, terms, covariates, blocks)
    return moderated_fit(values, terms, covariates, blocks, correlation), (
        f"{method}{(counts > 1).sum()} of the {len(counts)} patients have samples under several labels; "
        f"the model allows for a correlation of {correlation:.2f} between them."
    )


def _contrast(fit: ModeratedFit, weights: np.ndarray, latents: pd.Index) -> pd.DataFrame:
    effect, t, p = fit.contrast(weights)
    return _table(latents, effect, fit, {"t": t}, p)


def _table(
    latents: pd.Index, effect: np.ndarray, fit: ModeratedFit, statistic: dict[str, np.ndarray], p: np.ndarray
) -> pd.DataFrame:
    columns = {"latent": latents, "effect": effect, "effect_in_sd": effect / np.sqrt(fit.variances)}
    return pd.DataFrame(columns | statistic | {"p": p, "fdr": benjamini_hochberg(p)})
