"""The `survival` and `survival-simulation` workflows."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.analysis.predict.folder import save_predictor
from dr_models.analysis.survival import report as sections
from dr_models.analysis.survival import summary
from dr_models.analysis.survival.cohort import Cohort
from dr_models.analysis.survival.model import fit_risk_model
from dr_models.analysis.survival.simulation import validate_replicate
from dr_models.analysis.survival.splits import draw_splits, read_splits
from dr_models.analysis.survival.validation import (
    LINEAR,
    Results,
    SurvivalSettings,
    gather,
    validate,
    with_available_models,
)
from dr_models.report.page import Report
from dr_models.storage.files import write_table

log = logging.getLogger(__name__)


def run_survival(cohort: Cohort, splits: int | Path, settings: SurvivalSettings, out: Path) -> None:
    """`splits` is how many to draw, or a table of them."""
    features, outcome, noun = cohort.features, cohort.outcome, cohort.noun
    if isinstance(splits, Path):
        masks = read_splits(splits, cohort.patient_rows, outcome.event)
    else:
        masks = draw_splits(outcome.event, splits, settings.seed)
    share = float(np.mean(masks))
    subtitle = (
        f"{len(cohort.patient_rows):,} samples, {outcome.event.sum():,} events, {len(features):,} patients, "
        f"{features.shape[1]:,} {noun}s; "
        f"{len(masks)} splits with {share:.0%} for training"
    )
    report = Report(f"Survival analysis of {cohort.path.name}", subtitle)
    log.info(subtitle)
    for note in cohort.notes:
        log.info(note)

    settings, warning = with_available_models(settings)
    covariates = None if cohort.covariates is None else cohort.covariates.to_numpy()
    results = validate(features.to_numpy(float), outcome, masks, settings, covariates)
    overlap, risks = (1 - share) / share, summary.describe_patients(outcome, results)
    tables = _method_tables(results, overlap) | {
        "genes": summary.describe_genes(features, outcome, results),
        "risk_groups": cohort.patient_rows.to_frame("row")
        .join(risks, on="row", how="inner")
        .drop(columns="row")
        .reset_index(names="sample"),
        "hazard_ratios": summary.compare_risk_groups(outcome, results),
    }
    if cohort.adjusted_for:
        tables["added_by_expression"] = summary.compare_with_covariates(results, overlap)

    sections.add_findings(report, tables, cohort.adjusted_for)
    sections.add_risk_groups(report, risks, tables["hazard_ratios"], cohort.columns.time)
    if cohort.adjusted_for:
        sections.add_covariates(report, tables["added_by_expression"])
    sections.add_genes(report, tables["genes"], noun)
    test = "a paired t-test, widened because the splits share samples (Nadeau and Bengio 2003)"
    _add_methods(report, results, tables, test)
    _add_settings(report, settings, warning, cohort.notes)

    error = tables["summary"].set_index(["method", "model"])["error"][LINEAR, "cox"]
    files = {f"{name}.tsv": table for name, table in tables.items()}
    save_predictor(fit_risk_model(cohort, settings, float(error)), out, None, report, files)
    if not cohort.adjusted_for:
        (out / "added_by_expression.tsv").unlink(missing_ok=True)  # an earlier run's
    _announce(tables, out, cohort.adjusted_for)


def run_simulation(
    n_samples: int, n_genes: int, n_replicates: int, settings: SurvivalSettings, out: Path
) -> None:
    report = Report(
        "Survival analysis of simulated studies",
        f"{n_replicates:,} studies of {n_samples:,} subjects and {n_genes:,} genes, each split once, 70/30",
    )
    settings, warning = with_available_models(replace(settings, baselines=False))
    tasks = [(n_samples, n_genes, number, settings) for number in range(1, n_replicates + 1)]
    results = gather(validate_replicate, tasks, settings.jobs)
    tables = _method_tables(results, 0)
    sections.add_findings(report, tables)
    _add_methods(report, results, tables, "a paired t-test over the independent studies")
    _add_settings(report, settings, warning)
    for name, table in tables.items():
        write_table(out / f"{name}.tsv", table)
    report.write(out / "report.html")
    _announce(tables, out)


def _add_settings(
    report: Report, settings: SurvivalSettings, warning: str, notes: Sequence[str] = ()
) -> None:
    report.section("How it was done")
    for note in notes:
        report.text(note)
    if warning:
        report.warning(warning)
    rules = [
        f"the top {settings.n_genes:,}" if settings.n_genes else "",
        f"p < {settings.max_p:g}" if settings.max_p is not None else "",
    ]
    rule = (
        " with ".join(filter(None, rules)) or "their number is tuned by cross-validation on the training rows"
    )
    trees = f" Forests have {settings.n_trees:,} trees." if settings.n_trees else ""
    report.text(
        f"Genes are screened by the Cox Wald statistic ({rule}), then reduced to at most "
        f"{settings.n_components} components by PCA or Kramer's network.{trees} The seed is {settings.seed}."
    )


def _method_tables(results: Results, overlap: float) -> dict[str, pd.DataFrame]:
    return {
        "summary": summary.summarise_errors(results),
        "comparison": summary.compare_methods(results, overlap),
        "errors": results.errors.set_index("split").reset_index(),
        "components": results.components.set_index(["split", "method"]).reset_index(),
    }


def _add_methods(report: Report, results: Results, tables: dict[str, pd.DataFrame], test: str) -> None:
    sections.add_errors(report, results, tables["summary"])
    sections.add_comparison(report, tables["comparison"], test)
    sections.add_components(report, results)


def _announce(tables: dict[str, pd.DataFrame], out: Path, adjusted_for: Sequence[str] = ()) -> None:
    errors, found = tables["summary"].round(3).to_string(index=False), sections.findings(tables, adjusted_for)
    log.info("%s\n%s\nWrote %s", errors, " ".join(found), out / "report.html")
