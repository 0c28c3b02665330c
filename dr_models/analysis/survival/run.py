"""The `survival` and `survival-simulation` workflows."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.analysis.inputs import Source, encode, read_samples
from dr_models.analysis.survival import report as sections
from dr_models.analysis.survival import summary
from dr_models.analysis.survival.outcome import Outcome, read_events, read_times
from dr_models.analysis.survival.simulation import validate_replicate
from dr_models.analysis.survival.splits import draw_splits, read_splits
from dr_models.analysis.survival.validation import Results, Settings, gather, validate, with_available_models
from dr_models.data.patients import find_patients, named_patients
from dr_models.data.scale import to_log2
from dr_models.errors import UserError, examples
from dr_models.files import write_table
from dr_models.report.page import Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    time: str = "time"
    event: str = "status"
    event_values: list[str] | None = None
    patient: str | None = None


@dataclass(frozen=True)
class Cohort:
    features: pd.DataFrame
    outcome: Outcome
    patients: np.ndarray
    notes: list[str]


def read_cohort(source: Source, columns: Columns) -> Cohort:
    required = [columns.time, columns.event, *filter(None, [columns.patient])]
    if len(set(required)) < len(required):
        raise UserError("--time, --event and --patient must name different columns.")
    features, table = read_samples(source, required, "--clinical")
    try:
        time, event = read_times(table[columns.time]), read_events(table[columns.event], columns.event_values)
    except UserError as error:
        raise UserError(f"{source.table or source.path}: {error}") from error
    known = ~np.isnan(time + event)
    marks = table[columns.event][event == 1].unique()
    notes = [f"In the column '{columns.event}', an event is marked by: {examples(marks)}."]
    if not known.any():
        raise UserError(
            f"{source.table or source.path}: no sample has both a time and an event. Fill them in."
        )
    if not known.all():
        notes.append(
            f"Left out for want of a time or event: {(~known).sum()} ({examples(table.index[~known])})."
        )
    features, table = to_log2(features[known], source.scale, str(source.path)), table[known]
    patients = find_patients(features, named_patients(table, columns.patient))
    if patients.max() + 1 < len(patients):
        notes.append(f"The samples come from {patients.max() + 1} patients; splits keep each one's together.")
    if source.frozen:
        features, note = encode(features, source.frozen)
        notes.append(note)
    return Cohort(features, Outcome(time[known], event[known] == 1), patients, notes)


def run_survival(source: Source, columns: Columns, splits: int | Path, settings: Settings, out: Path) -> None:
    """`splits` is how many to draw, or a table of them."""
    cohort = read_cohort(source, columns)
    features, outcome, noun = cohort.features, cohort.outcome, "latent" if source.encoder else "gene"
    if isinstance(splits, Path):
        masks = read_splits(splits, features.index, outcome.event, cohort.patients)
    else:
        masks = draw_splits(outcome.event, cohort.patients, splits, settings.seed)
    share = float(np.mean(masks))
    subtitle = (
        f"{len(features):,} samples, {outcome.event.sum():,} events, {features.shape[1]:,} {noun}s; "
        f"{len(masks)} splits with {share:.0%} for training"
    )
    report = Report(f"Survival analysis of {source.path.name}", subtitle)
    log.info(subtitle)
    for note in cohort.notes:
        log.info(note)
        report.text(note)

    settings = _settle(settings, report)
    results = validate(features.to_numpy(float), outcome, masks, settings)
    test = "a paired t-test, widened because the splits share samples (Nadeau and Bengio 2003)"
    tables = _add_methods(report, results, (1 - share) / share, test) | {
        "genes": summary.describe_genes(features, outcome, results),
        "risk_groups": summary.describe_samples(features.index, outcome, results),
        "hazard_ratios": summary.compare_risk_groups(outcome, results),
    }
    sections.add_risk_groups(report, tables["risk_groups"], tables["hazard_ratios"], columns.time)
    sections.add_genes(report, tables["genes"], noun)
    _write(report, tables, out)


def run_simulation(n_samples: int, n_genes: int, n_replicates: int, settings: Settings, out: Path) -> None:
    report = Report(
        "Survival analysis of simulated studies",
        f"{n_replicates:,} studies of {n_samples:,} subjects and {n_genes:,} genes, each split once, 70/30",
    )
    settings = _settle(replace(settings, baselines=False), report)
    tasks = [(n_samples, n_genes, number, settings) for number in range(1, n_replicates + 1)]
    results = gather(validate_replicate, tasks, settings.jobs)
    _write(report, _add_methods(report, results, 0, "a paired t-test over the independent studies"), out)


def _settle(settings: Settings, report: Report) -> Settings:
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
    log.info("%s\nWrote %s", tables["summary"].round(3).to_string(index=False), out / "report.html")
