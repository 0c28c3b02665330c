"""Summing up the results of all splits."""

import numpy as np
import pandas as pd
from scipy import stats

from dr_models.analysis.survival.clinical import BOTH, COVARIATES
from dr_models.analysis.survival.outcome import Outcome
from dr_models.analysis.survival.validation import LINEAR, Results
from dr_models.numerics.cox import cox_wald
from dr_models.numerics.fdr import benjamini_hochberg


def summarise_errors(results: Results) -> pd.DataFrame:
    grouped = results.errors.groupby(["method", "model"], sort=False)
    summary = grouped["error"].agg(error="mean", sd="std", lowest="min", highest="max")
    return summary.assign(median_genes=grouped["n_genes"].median().round().astype(int)).reset_index()


def total_variance(results: Results) -> pd.DataFrame:
    """Splits x methods: the share of the test rows' variance that all components explain."""
    return results.components.pivot_table("explained_variance", "split", "method", "sum", sort=False)


def compare_methods(results: Results, overlap: float) -> pd.DataFrame:
    """Each other method less supervised PCA, split by split.

    Splits of one study are not independent, so the variance has Nadeau and Bengio's (2003) correction:
    `overlap` is test rows / training rows, or 0 where each split has data of its own.
    """
    measures = {
        f"{model} error": errors.pivot_table("error", "split", "method", sort=False, dropna=False)
        for model, errors in results.errors.groupby("model")
    } | {"explained variance": total_variance(results)}
    return pd.DataFrame(
        {"measure": measure, "method": method, **_paired_test(table[method] - table[LINEAR], overlap)}
        for measure, table in measures.items()
        for method in table.columns.drop(LINEAR)
    )


def compare_with_covariates(results: Results, overlap: float) -> pd.DataFrame:
    """The Cox error with expression, less that of the covariates alone."""
    errors = results.errors[results.errors["model"] == "cox"].pivot(
        index="split", columns="method", values="error"
    )
    return pd.DataFrame(
        {"method": method, "error": errors[method].mean(), "covariates_error": errors[COVARIATES].mean()}
        | _paired_test(errors[method] - errors[COVARIATES], overlap)
        for method in (BOTH, LINEAR)
    )


def _paired_test(differences: pd.Series, overlap: float) -> dict[str, float]:
    count, mean = differences.count(), differences.mean()
    if not differences.std() > 0:
        return {"difference": mean, "ci_low": np.nan, "ci_high": np.nan, "p": np.nan}
    error = differences.std() * np.sqrt(1 / count + overlap)
    low, high = stats.t.interval(0.95, count - 1, mean, error)
    return {
        "difference": mean,
        "ci_low": low,
        "ci_high": high,
        "p": 2 * stats.t.sf(abs(mean) / error, count - 1),
    }


def describe_genes(features: pd.DataFrame, outcome: Outcome, results: Results) -> pd.DataFrame:
    """How often each gene was chosen, beside its Cox fit on all patients."""
    fits = cox_wald(features, *outcome)
    fitted = fits["p"].notna()
    fits.loc[fitted, "fdr"] = benjamini_hochberg(fits.loc[fitted, "p"].to_numpy())
    counts = np.bincount(results.chosen["gene"], minlength=len(fits))
    fits.insert(0, "chosen_share", counts / results.chosen["split"].nunique())
    return fits.sort_values(["chosen_share", "p"], ascending=[False, True]).reset_index(names="gene")


def describe_patients(outcome: Outcome, results: Results) -> pd.DataFrame:
    """Each patient's mean risk over the splits that tested them, and the risk group that follows."""
    risks = results.risks.groupby("row")["risk"].agg(n_tests="size", risk="mean")
    table = pd.DataFrame({"time": outcome.time, "event": outcome.event.astype(int)})
    table = table.join(risks, how="inner")
    return table.assign(risk_group=np.where(table["risk"] > 0, "high", "low"))


def compare_risk_groups(outcome: Outcome, results: Results) -> pd.DataFrame:
    """Within each split's test rows: the hazard ratio of high to low risk, and its Wald p."""
    fits = pd.concat(
        cox_wald(risks[["high_risk"]], *outcome.take(risks["row"].to_numpy())).assign(split=number)
        for number, risks in results.risks.groupby("split")
    )
    return fits.assign(hazard_ratio=np.exp(fits["beta"]))[["split", "hazard_ratio", "p"]]
