"""The sections of the survival reports."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dr_models.analysis.survival.summary import total_variance
from dr_models.analysis.survival.validation import LINEAR, SHUFFLED, Results
from dr_models.report.figures import COLOURS, KAPLAN_MEIER, kaplan_meier, panels
from dr_models.report.page import Report
from dr_models.report.sentences import listed

_MODELS = {"cox": "Cox model", "forest": "random survival forest"}
_LISTED_GENES = 200


def add_findings(
    report: Report, tables: Mapping[str, pd.DataFrame], adjusted_for: Sequence[str] = ()
) -> None:
    report.section("What was found")
    for sentence in findings(tables, adjusted_for):
        report.text(sentence)


def findings(tables: Mapping[str, pd.DataFrame], adjusted_for: Sequence[str] = ()) -> list[str]:
    errors = tables["summary"].query("model == 'cox'").set_index("method")["error"]
    sentences = [
        f"On held-out patients, a Cox model on supervised principal components has a concordance (Harrell's "
        f"C) of {1 - errors[LINEAR]:.3f}, where 0.5 is chance."
    ]
    if SHUFFLED in errors:
        test = tables["comparison"].set_index(["measure", "method"]).loc["cox error", SHUFFLED]
        verdict = "is clearly better" if test["ci_low"] > 0 else "is not clearly better"
        sentences.append(f"That {verdict} than the {1 - errors[SHUFFLED]:.3f} of shuffled outcomes.")
    if adjusted_for:
        both = tables["added_by_expression"].iloc[0]
        interval = f" (95% interval {-both['ci_high']:+.3f} to {-both['ci_low']:+.3f})" * pd.notna(both["p"])
        sentences.append(
            f"A Cox model on {listed(adjusted_for)} alone has {1 - both['covariates_error']:.3f}. Adding "
            f"expression changes that by {-both['difference']:+.3f}{interval}"
            f"{'' if both['ci_high'] < 0 else ', which is no clear gain'}."
        )
    return sentences


def add_errors(report: Report, results: Results, summary: pd.DataFrame) -> None:
    report.section("Prediction error")
    linear = results.errors[results.errors["method"] == LINEAR].groupby("model")["error"].agg(_mean_and_sd)
    report.text(
        "Supervised PCA has a test error (mean ± SD) of "
        f"{' and '.join(f'{error} with the {_MODELS[model]}' for model, error in linear.items())}. "
        "Error is 1 - Harrell's C: 0 is perfect and 0.5 is chance. Genes, their number, "
        "the components and the models all come from the training rows."
    )
    by_model = results.errors.groupby("model")
    figure, axes = panels(len(by_model), height=2.9)
    for panel in axes[1:]:
        panel.sharex(axes[0])
    for panel, (model, errors) in zip(axes, by_model, strict=True):
        _strips(panel, errors.pivot_table("error", "split", "method", sort=False, dropna=False))
        panel.axvline(0.5, color="0.6", ls="--", lw=1, zorder=0)
        panel.set(title=f"With the {_MODELS[str(model)]}", xlabel="Test error")
    report.figure(figure, "One point a split. Bars mark the means, and the dashed line chance.")
    report.table(_readable(summary), "The mean error, and its spread over the splits.")


def add_comparison(report: Report, comparison: pd.DataFrame, test: str) -> None:
    report.section("Each method against supervised PCA")
    report.table(
        _readable(comparison),
        "The method's figure less that of supervised PCA, so a positive difference in error favours "
        f"supervised PCA. The 95% interval and p come from {test}.",
    )


def add_covariates(report: Report, comparison: pd.DataFrame) -> None:
    report.section("What expression adds to the covariates")
    report.table(
        _readable(comparison),
        "The errors of Cox models on the same splits. A negative difference favours expression.",
    )


def add_components(report: Report, results: Results) -> None:
    report.section("Components")
    figure, [panel] = panels(height=1.9)
    _strips(panel, total_variance(results))
    panel.set_xlabel("Share of the chosen genes' variance explained in the test rows")
    report.figure(figure, "All components together; one point a split.")
    grouped = results.components.drop(columns="split").groupby(["method", "component"], sort=False)
    report.table(
        _readable(grouped.agg(_mean_and_sd).reset_index()),
        "Mean ± SD over the splits, on the test rows. Importance is the rise in error when the component is "
        "shuffled. Components are numbered by variance, so a number need not mean the same in every split.",
    )


def add_risk_groups(report: Report, patients: pd.DataFrame, by_split: pd.DataFrame, time_name: str) -> None:
    report.section("Held-out risk groups")
    report.figure(
        kaplan_meier(
            patients["time"].to_numpy(), patients["event"].to_numpy() == 1, patients["risk_group"], time_name
        ),
        f"{KAPLAN_MEIER} Patients are at high risk if, on average over the splits that tested them, the Cox "
        "model on supervised components put them above the training rows' median.",
    )
    if len(ratios := by_split["hazard_ratio"].dropna()):
        report.text(
            f"Within one split's test rows, the hazard ratio of high to low risk has a median of "
            f"{ratios.median():.2f} (range {ratios.min():.2f} to {ratios.max():.2f}). It is above 1 with "
            f"p < 0.05 in {by_split.eval('hazard_ratio > 1 and p < 0.05').sum()} of {len(by_split)} splits. "
            "The pooled curves have no p-value, since each patient's outcome helped to group the others."
        )


def add_genes(report: Report, genes: pd.DataFrame, noun: str) -> None:
    report.section(f"How often each {noun} is chosen")
    shares = genes["chosen_share"]
    report.text(
        f"{(shares > 0).sum():,} {noun}s are ever chosen, {(shares >= 0.5).sum():,} in at least half "
        f"of the splits, and {(shares == 1).sum():,} in all."
    )
    if unfitted := genes["z"].isna().sum():
        report.text(
            f"{unfitted:,} have no finite Cox estimate, being constant or ordering the events perfectly. "
            "They get no rank."
        )
    report.table(
        _readable(genes.head(_LISTED_GENES).rename(columns={"gene": noun})),
        "The most often chosen; genes.tsv has all. The Cox fits here use every patient, and play no part in "
        "the errors above. A positive beta means that higher values go with earlier events.",
        searchable=True,
    )


def _strips(panel: Axes, values: pd.DataFrame) -> None:
    """One row of points for each column."""
    jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(values))
    for row, (_, column) in enumerate(values.items()):
        panel.scatter(column, row + jitter, s=np.clip(600 / len(values), 4, 18), color=COLOURS[row], lw=0)
        panel.vlines(column.mean(), row - 0.32, row + 0.32, color="black", lw=1.5)
    panel.set_yticks(range(values.shape[1]), values.columns)
    panel.set_ylim(values.shape[1] - 0.5, -0.5)


def _mean_and_sd(values: pd.Series) -> str:
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if values.count() > 1 else "")


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """Headings in words, and no more decimals than the spread warrants."""
    rounded = table.round(dict.fromkeys(table.columns.difference(["p", "fdr", "beta", "se"]), 3))
    capitals = {"sd": "SD", "ci": "CI", "fdr": "FDR", "se": "SE", "cox": "Cox"}
    return rounded.rename(columns=lambda name: " ".join(capitals.get(word, word) for word in name.split("_")))
