"""report.html of a benchmark."""

from pathlib import Path

import pandas as pd

from dr_models.benchmark import figures
from dr_models.benchmark.results import Results
from dr_models.benchmark.settings import TRANSFERS, BenchmarkSettings
from dr_models.benchmark.statistics import (
    ENOUGH_STUDIES,
    all_against_all,
    by_scheme,
    differences_between_penalties,
    differences_from_genes,
    headline,
    without_repeats,
)
from dr_models.benchmark.summary import SCHEME_TITLES, about_differences, cautions, difference_table, verdicts
from dr_models.phenotype.metrics import CONTINUOUS_METRICS, METRICS, TITLES
from dr_models.phenotype.penalties import WEIGHTED_RIDGE
from dr_models.report.page import Report
from dr_models.report.sentences import counted

_TOP_PREDICTORS = 5


def write_report(results: Results, settings: BenchmarkSettings, path: Path) -> None:
    scores, differences = without_repeats(results.scores), differences_from_genes(results.scores)
    n_studies = scores["study"].nunique()
    report = Report(
        "Phenotype benchmark",
        f"{counted(n_studies, 'study', 'studies')}, {counted(settings.n_repeats, 'repeat')}, "
        f"{counted(settings.n_permutations, 'permutation')}, protocol={settings.protocol}, "
        f"harmonise={settings.harmonise}",
    )
    report.section("What was found")
    for verdict in verdicts(scores, differences):
        report.text(verdict)
    for caution in cautions(scores, settings):
        report.warning(caution)
    for problem in results.problems:
        report.warning(f"Not scored: {problem.study} ({problem.scope}): {problem.message}")
    shown = scores[scores.index.isin(headline(scores).index) | (scores["penalty"] == WEIGHTED_RIDGE)]
    if n_studies < ENOUGH_STUDIES:
        _add_each_study(report, shown)
    if len(differences):
        report.table(difference_table(differences), about_differences(differences))
    of_classes, in_mcc = scores.dropna(subset="mcc"), differences[differences["metric"] == "mcc"]
    if in_mcc["low"].count():
        report.figure(
            figures.intervals(in_mcc), "The differences in MCC. Right of the line, genes did worse."
        )
        _add_comparison(report, of_classes, in_mcc)
    _add_all_against_all(report, all_against_all(scores))
    if len(of_classes):
        _add_penalties(report, of_classes)
    _add_stability(report, results, set(scores["representation"]))
    _add_scores(report, shown)
    report.write(path)


def _add_each_study(report: Report, scores: pd.DataFrame) -> None:
    for study, rows in scores.groupby("study", sort=False):
        metric = "mcc" if rows["mcc"].count() else "r"
        spread = " Lines reach one standard deviation over the repeats." * bool(rows[f"{metric}_sd"].count())
        report.figure(figures.one_study(rows, metric), f"The scores on {study}.{spread}")


def _add_comparison(report: Report, scores: pd.DataFrame, differences: pd.DataFrame) -> None:
    report.section("Each representation against genes")
    for scheme, rows in headline(scores).groupby("scheme", sort=False):
        if rows["study"].nunique() >= ENOUGH_STUDIES and (figure := figures.against_genes(rows)):
            hollow = (
                " Hollow points have a permutation p above 0.05." if rows["p_value"].notna().any() else ""
            )
            caption = (
                f"{SCHEME_TITLES[scheme]}, as in the paper's Figure 3. Δ is the mean difference.{hollow}"
            )
            report.figure(figure, caption)
    if differences["p_value"].notna().any():
        report.table(differences.round(4), "Paired Wilcoxon tests over n studies or groups.", searchable=True)


def _add_all_against_all(report: Report, comparisons: pd.DataFrame) -> None:
    if comparisons["representation"].nunique() < 2:
        return
    report.section("All against all")
    for (scheme, metric), rows in comparisons.groupby(["scheme", "metric"], sort=False):
        star = " A star marks a corrected p of at most 0.05." * bool((rows["p_bonferroni"] <= 0.05).any())
        report.figure(
            figures.all_against_all(rows),
            f"{SCHEME_TITLES[scheme]}, as in the paper's Figure S9: the row's mean {TITLES[metric]} less the "
            f"column's, from comparisons.tsv.{star}",
        )


def _add_penalties(report: Report, scores: pd.DataFrame) -> None:
    report.section("Penalties")
    means = scores.pivot_table("mcc", ["scheme", "representation"], "penalty", sort=False)
    if scores["study"].nunique() >= ENOUGH_STUDIES and (figure := figures.penalty_effect(scores)):
        scheme = SCHEME_TITLES[scores["scheme"].iloc[0]]
        report.figure(figure, f"{scheme}: what a penalty gains, as in the paper's Figure 2.")
    report.table(
        means.round(3).reset_index(),
        "Mean MCC over studies. A study of three or more classes counts for the weighted ridge alone.",
        searchable=True,
    )
    tests = differences_between_penalties(scores)
    if len(clear := tests[tests["p_bonferroni"] <= 0.05]):
        report.table(clear.round(4), "Penalties that differ after correction; penalties.tsv has every test.")
    elif tests["p_value"].notna().any():
        report.text("No two penalties differ at a corrected p of 0.05; penalties.tsv has every test.")


def _add_stability(report: Report, results: Results, shown: set[str]) -> None:
    within, between, selection = (
        table[table["representation"].isin(shown)]
        for table in (results.stability, results.pair_overlap, results.selection)
    )
    if not (figure := figures.stability(within, between)):
        return
    report.section("Stability of the lasso's selection")
    report.text(
        "The AUC of proportion favours representations with few predictors; Nogueira's index corrects for "
        "that."
        + " For PCA, c-ICA, LOL and CCA, the overlap is among the predictors that one study of the pair gave."
        * bool(len(between))
    )
    if len({*within["study"], *between["study"]}) >= ENOUGH_STUDIES:
        report.figure(figure, "As in the paper's Figure 4: a point for each study, the median and quartiles.")
    else:
        for table, panel in ((within, "4A"), (between, "4B")):
            if len(table):
                report.table(table.round(3), f"The measures of the paper's Figure {panel}.")
    if selection.empty:
        return
    top = selection.groupby(["study", "representation"], sort=False).head(_TOP_PREDICTORS)
    rows = top.to_dict("records")
    labels = [": ".join(filter(None, [row["predictor"], row.get("name")])) for row in rows]
    top = top.assign(predictors=list(map("{} ({:.0%})".format, labels, top["frequency"])))
    listed = top.groupby(["study", "representation"], sort=False)["predictors"].agg(", ".join).reset_index()
    report.table(listed, "The predictors selected most often; selection.tsv has them all.", searchable=True)


def _add_scores(report: Report, scores: pd.DataFrame) -> None:
    report.section("Scores by study")
    report.text("n_seen counts the study's samples that were among an encoder's training samples.")
    for scheme, metric, rows in by_scheme(scores):
        studies = ["trained_on", "study"] if scheme in TRANSFERS else ["study"]
        metrics = METRICS if metric == "mcc" else CONTINUOUS_METRICS
        shown = [*studies, "representation", "penalty", *metrics, "p_value", "n_samples", "n_seen"]
        report.table(rows[shown].round(3), f"{SCHEME_TITLES[scheme]}.", searchable=True)
