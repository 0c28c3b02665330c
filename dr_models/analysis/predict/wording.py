"""A predictor's scores in sentences, for the terminal and the reports."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from dr_models.analysis.predict.predictor import SURVIVAL, Predictor
from dr_models.phenotype.folds import LEAVE_ONE_OUT
from dr_models.phenotype.metrics import TITLES
from dr_models.report.sentences import counted, listed

_SHOWN = ("mcc", "auroc", "one_minus_brier", "accuracy", "r", "r2", "rmse", "concordance")


def in_words(scores: Mapping[str, Any]) -> str:
    return ", ".join(f"{TITLES[name]} {scores[name]:.3f}" for name in _SHOWN if name in scores) or "no score"


def findings(summary: Mapping[str, Any]) -> list[str]:
    """The headline score first."""
    scores, cohorts, where = summary["cross_validation"], summary.get("cohorts", {}), ""
    if is_across := summary.get("scheme") == LEAVE_ONE_OUT:
        where = f" across the {len(cohorts['each'])} cohorts of the column '{cohorts['column']}',"
    sentences = [
        f"Cross-validated on {summary['n_samples']} samples{where or ','} the predictor scores "
        f"{in_words(scores)}."
    ]
    if is_across:
        sentences.append(f"With folds that mix those cohorts, it scores {in_words(cohorts['within'])}.")
    if adjusted := summary.get("adjusted"):
        gain = adjusted["gain"]
        doubt = "" if gain["low"] > 0 else ", which is no clear gain"
        sentences += [
            f"A model of {listed(adjusted['columns'])} alone scores {in_words(adjusted['covariates'])}.",
            f"With expression added, it scores {in_words(adjusted['both'])}.",
            f"Expression changes {TITLES[gain['metric']]} by {gain['difference']:+.3f} (95% interval "
            f"{gain['low']:+.3f} to {gain['high']:+.3f}){doubt}.",
        ]
    return sentences


def calls(predictor: Predictor, table: pd.DataFrame) -> str:
    """What was predicted for these samples."""
    predicted = table["predicted"]
    if not predictor.classes:
        return f"The predictions run from {predicted.min():.4g} to {predicted.max():.4g}."
    risk = " risk" * (predictor.outcome == SURVIVAL)
    each = listed(f"{(predicted == name).sum()} {name}{risk}" for name in predictor.classes)
    return f"Of {counted(len(table), 'sample')}, the predictor calls {each}."


def on_new_samples(scores: Mapping[str, Any]) -> str:
    samples = counted(scores["n_scored"], "new labelled sample")
    return f"The predictor was scored on {samples}: {in_words(scores)}."


def cautions(summary: Mapping[str, Any]) -> list[str]:
    notes = []
    if n_seen := summary["n_seen_by_encoder"]:
        notes.append(
            f"The encoder was trained on {n_seen} of these {summary['n_samples']} samples, so the score may "
            "be optimistic."
        )
    if "cohorts" in summary and summary["scheme"] != LEAVE_ONE_OUT:
        notes.append(
            f"No score across the cohorts of the column '{summary['cohorts']['column']}' is possible: "
            "holding one out would leave none in which the outcome varies. MCC, AUROC and correlations are "
            "those within a cohort."
        )
    return notes
