"""The sections of the exploration report."""

import pandas as pd

from dr_models.analysis.explore import figures
from dr_models.analysis.explore.components import Components
from dr_models.analysis.explore.preprocess import Prepared
from dr_models.analysis.explore.statistics import MAX_PAIRWISE_GROUPS
from dr_models.report.page import Report

_HEADINGS = {"f": "F", "r2": "R²", "fdr": "FDR", "df_between": "df between", "df_within": "df within"}


def add_preparation(report: Report, prepared: Prepared) -> None:
    report.section("Preparation")
    report.text(" ".join(prepared.notes))
    report.figure(figures.distributions(prepared.stages), "The middle 99% of all values, after each step.")


def add_components(report: Report, components: Components, groups: pd.Series) -> None:
    report.section("Principal components")
    report.figure(
        figures.score_plot(components, groups),
        "One point a sample. An ellipse would hold 95% of its group if the group were normally distributed.",
    )
    reached = components.variance["cumulative_percent"].iloc[components.n_kept - 1]
    report.figure(
        figures.scree(components), f"The first {components.n_kept} hold {reached:.1f}% of the variance."
    )
    report.figure(figures.contributors(components), "The features that weigh most in the score plot.")


def add_finding(report: Report, tables: dict[str, pd.DataFrame]) -> None:
    everything, _, dispersion = tables["permanova"].itertuples()
    report.text(
        f"The groups account for {everything.r2:.1%} of the variance over all features "
        f"(PERMANOVA F = {everything.f:.3g}, p = {everything.p:.2g})."
    )
    if dispersion.p < 0.05:
        report.warning(
            f"The groups also differ in their spread (p = {dispersion.p:.2g}). PERMANOVA responds to that "
            "too, most of all if the groups differ in size, so its p is no proof that their centres differ."
        )


def add_tests(report: Report, tables: dict[str, pd.DataFrame], n_permutations: int, design: str) -> None:
    overall, pairs, anova = tables["permanova"], tables["pairwise"], tables["anova"]
    report.section("Do the groups differ?")
    report.table(
        overall.drop(columns=["ss_between", "ss_within"]).rename(columns=_HEADINGS),
        f"With {n_permutations:,} permutations, p is at least {1 / (n_permutations + 1):.2g}. "
        f"Distances are Euclidean. {design} "
        "The dispersion test compares the samples' distances from their own group's centre.",
    )
    if len(pairs):
        caption = "PERMANOVA on all features for each two groups, with the Benjamini-Hochberg FDR."
        report.table(pairs.rename(columns=_HEADINGS), caption)
    else:
        report.text(f"Pairs are not tested where there are more than {MAX_PAIRWISE_GROUPS} groups.")

    report.section("Which components carry the difference?")
    report.text(
        f"{(anova['fdr'] < 0.05).sum()} of the first {len(anova)} differ between groups at FDR < 0.05."
    )
    report.table(anova.sort_values("p").rename(columns=_HEADINGS), "ANOVA of each component's scores.")
