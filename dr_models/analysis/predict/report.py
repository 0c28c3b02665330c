"""The reports of `fit` and `predict`."""

from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict import figures
from dr_models.analysis.predict.apply import outcome_in, sample_cautions, scored_rows
from dr_models.analysis.predict.drivers import favoured
from dr_models.analysis.predict.predictor import SURVIVAL, Predictor
from dr_models.analysis.predict.wording import calls, cautions, findings, in_words, on_new_samples
from dr_models.phenotype.folds import LEAVE_ONE_OUT
from dr_models.phenotype.labels import varies
from dr_models.phenotype.metrics import TITLES, confusion, predicted_class
from dr_models.phenotype.penalties import WEIGHTED_RIDGE
from dr_models.phenotype.studies import CLASSES, CONTINUOUS
from dr_models.report.figures import KAPLAN_MEIER, kaplan_meier
from dr_models.report.page import Report
from dr_models.report.sentences import counted

_LISTED_DRIVERS, _LISTED_SAMPLES = 30, 1000
_CORRECTIONS = {CLASSES: "--reference or --prevalence", CONTINUOUS: "--reference", SURVIVAL: "--prevalence"}


def fit_report(predictor: Predictor, held_out: pd.DataFrame) -> Report:
    """It goes wherever the predictor goes, so it names no sample."""
    summary = predictor.summary
    sizes = ", ".join(
        f"{n} {name}" for n, name in zip(summary["class_sizes"], predictor.classes, strict=True)
    )
    report = Report(
        f"A predictor from {summary['study']}",
        f"{sizes or 'A continuous outcome'}; {summary['n_patients']} patients; {_described(predictor)}",
    )
    report.section("What was found")
    for sentence in findings(summary):
        report.text(sentence)
    for caution in cautions(summary):
        report.warning(caution)
    if summary["scheme"] != LEAVE_ONE_OUT:
        report.text("This holds for more samples of the same study. Expect less on another cohort.")
    _add_performance(report, predictor, held_out)
    if "cohorts" in summary:
        report.section("Each cohort")
        report.table(
            pd.DataFrame(summary["cohorts"]["each"]).rename(columns=TITLES).round(3),
            "A cohort in which the outcome does not vary has no MCC or AUROC. The figures above pool all "
            "cohorts, so a shift between them shows there even where the ranking within each is good.",
        )
    _add_drivers(report, predictor)
    return report


def prediction_report(
    predictor: Predictor, table: pd.DataFrame, study: str, scores: dict[str, Any] | None, threshold: str
) -> Report:
    """`threshold` says how it was set for this cohort, if it was."""
    summary = predictor.summary
    report = Report(
        f"Predictions for {study}",
        f"{counted(len(table), 'sample')}; {_described(predictor)}, from {summary['study']}",
    )
    report.section("What was found")
    report.text(calls(predictor, table))
    if scores is not None:
        report.text(on_new_samples(scores))
        report.text(f"In training, the cross-validation gave {in_words(summary['cross_validation'])}.")
    for caution in sample_cautions(table):
        report.warning(caution)
    if n_foreign := (table["other_tissue"] != "").sum():
        report.warning(f"The column other_tissue marks {counted(n_foreign, 'sample')} as of another tissue.")
    report.text(
        f"The scores were shifted to suit this cohort, by {threshold}."
        if threshold
        else "Another platform shifts every score alike, which keeps the ranking but can put most samples on "
        f"one side. {_CORRECTIONS[predictor.outcome]} corrects that."
    )
    if scores is not None:
        _add_performance(report, predictor, scored_rows(table))
    _add_samples(report, predictor, table)
    _add_drivers(report, predictor)
    return report


def _described(predictor: Predictor) -> str:
    summary = predictor.summary
    features = f"the latents of {summary['encoder']}" if summary["encoder"] else "genes"
    return f"{summary['penalty'].replace('_', ' ')} on {features}"


def _add_performance(report: Report, predictor: Predictor, table: pd.DataFrame) -> None:
    if table.empty:
        return
    if predictor.outcome == SURVIVAL:
        curves = kaplan_meier(
            table["time"].to_numpy(), table["event"].to_numpy() == 1, table["predicted"], "Time"
        )
        report.figure(curves, f"The predicted risk groups. {KAPLAN_MEIER}")
        return
    y, prediction, classes = outcome_in(table, predictor), predictor.prediction_in(table), predictor.classes
    if not classes:
        report.figure(figures.predicted_against_observed(y, prediction), "One point a sample.")
        return
    if varies(y):
        balanced = predictor.summary["penalty"] == WEIGHTED_RIDGE
        report.figure(
            figures.class_performance(y, prediction, classes, balanced),
            "Each class against the rest. " * (len(classes) > 2)
            + "Calibration is good where the points lie on the diagonal."
            + " The probabilities are for classes of equal size, so the classes are weighted alike."
            * balanced,
        )
    counts = confusion(y, predicted_class(prediction), len(classes))
    matrix = pd.DataFrame(
        counts, pd.Index(classes, name="True class"), [f"called {name}" for name in classes]
    )
    report.table(matrix.reset_index(), "The confusion matrix.")


def _add_samples(report: Report, predictor: Predictor, table: pd.DataFrame) -> None:
    report.section("Predictions")
    values = predictor.prediction_in(table)
    if predictor.outcome != CLASSES:
        title = "Log hazard ratio" if predictor.classes else "Predicted value"
    else:
        title = f"Probability of {predictor.classes[1] if values.ndim == 1 else 'the called class'}"
    report.figure(figures.distribution(values if values.ndim == 1 else values.max(1), title), "All samples.")
    later = table.filter(regex=r"^(effect_\d+|driver_([4-9]|\d\d+))$").columns
    shown = table.drop(columns=later).head(_LISTED_SAMPLES).round(3)
    idle = [name for name in shown.filter(regex="^(seen_by|other_tissue)") if not shown[name].any()]
    cut = f" These are the first {len(shown):,}." * (len(shown) < len(table))
    report.table(shown.drop(columns=idle), f"Each sample, with its strongest drivers.{cut}", searchable=True)


def _add_drivers(report: Report, predictor: Predictor) -> None:
    report.section("Drivers")
    table = predictor.coefficients().head(_LISTED_DRIVERS)
    rows = table["class"].map(predictor.classes.index) if "class" in table else np.zeros(len(table), int)
    sides = [favoured(predictor, effect > 0, row) for effect, row in zip(table["per_sd"], rows, strict=True)]
    report.table(
        pd.DataFrame({"feature": table["feature"], "a high value favours": sides, "per SD": table["per_sd"]}),
        "The features that move the score most over one standard deviation, with the others held fixed; "
        "coefficients.tsv has all. A feature that corrects for others can point the other way on its own.",
    )
    if sets := predictor.summary.get("gene_sets"):
        report.table(
            pd.DataFrame(sets).round({"fold": 1}).rename(columns={"gene_set": "gene set", "fdr": "FDR"}),
            "Gene sets that are over-represented among the strongest genes. The test takes genes for "
            "independent, so it describes the model, and is no evidence that the model works.",
        )
    elif sets is not None:
        report.text("No gene set is over-represented among the strongest genes.")
