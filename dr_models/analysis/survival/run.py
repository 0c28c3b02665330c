"""The `survival` and `survival-simulation` workflows."""

import logging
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
        report.text(note)

    settings = _settle(settings, report)
    covariates = cohort.covariates
    results = validate(
        features.to_numpy(float),
        outcome,
        masks,
        settings,
        None if covariates is None else covariates.to_numpy(),
    )
    test = "a paired t-test, widened because the splits share samples (Nadeau and Bengio 2003)"
    risks = summary.describe_patients(outcome, results)
    tables = _add_methods(report, results, overlap := (1 - share) / share, test) | {
        "genes": summary.describe_genes(features, outcome, results),
        "risk_groups": cohort.patient_rows.to_frame("row")
        .join(risks, on="row", how="inner")
        .drop(columns="row")
        .reset_index(names="sample"),
        "hazard_ratios": summary.compare_risk_groups(outcome, results),
    }
    if covariates is not None:
        tables["covariates"] = summary.compare_with_covariates(results, overlap)
        log.info(sections.add_covariates(report, tables["covariates"], list(covariates)))
    sections.add_risk_groups(report, risks, tables["hazard_ratios"], cohort.columns.time)
    sections.add_genes(report, tables["genes"], noun)
    error = tables["summary"].set_index(["method", "model"])["error"][LINEAR, "cox"]
    files = {f"{name}.tsv": table for name, table in tables.items()}
    save_predictor(fit_risk_model(cohort, settings, float(error)), out, None, report, files)
    if covariates is None:
        (out / "covariates.tsv").unlink(missing_ok=True)  # an earlier run's
    _announce(tables, out)


def run_simulation(
    n_samples: int, n_genes: int, n_replicates: int, settings: SurvivalSettings, out: Path
) -> None:
    report = Report(
        "Survival analysis of simulated studies",
        f"{n_replicates:,} studies of {n_samples:,} subjects and {n_genes:,} genes, each split once, 70/30",
    )
    settings = _settle(replace(settings, baselines=False), report)
    tasks = [(n_samples, n_genes, number, settings) for number in range(1, n_replicates + 1)]
    results = gather(validate_replicate, tasks, settings.jobs)
    _write(report, _add_methods(report, results, 0, "a paired t-test over the independent studies"), out)


def _settle(settings: SurvivalSettings, report: Report) -> SurvivalSettings:
    """The settings that can be met here, which the report then states."""
    settings, warning = with_available_models(settings)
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
    return settings


def _add_methods(report: Report, results: Results, overlap: float, test: str) -> dict[str, pd.DataFrame]:
    """Add the sections that compare the methods, and return their tables."""
    tables = {
        "summary": summary.summarise_errors(results),
        "comparison": summary.compare_methods(results, overlap),
        "errors": results.errors.set_index("split").reset_index(),
        "components": results.components.set_index(["split", "method"]).reset_index(),
    }
    sections.add_errors(report, results, tables["summary"])
    sections.add_comparison(report, tables["comparison"], test)
    sections.add_components(report, results)
    return tables


def _write(report: Report, tables: dict[str, pd.DataFrame], out: Path) -> None:
    for name, table in tables.items():
        write_table(out / f"{name}.tsv", table)
    report.write(out / "report.html")
    _announce(tables, out)


def _announce(tables: dict[str, pd.DataFrame], out: Path) -> None:
    log.info("%s\nWrote %s", tables["summary"].round(3).to_string(index=False), out / "report.html")
