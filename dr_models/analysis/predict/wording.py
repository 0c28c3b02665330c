"""A predictor's scores in sentences, for the terminal and the reports."""

from collections.abc import Mapping
from typing import Any

from dr_models.phenotype.folds import LEAVE_ONE_OUT
from dr_models.phenotype.metrics import TITLES

_SHOWN = ("mcc", "auroc", "one_minus_brier", "accuracy", "r", "r2", "rmse", "concordance")


def in_words(scores: Mapping[str, Any]) -> str:
    return ", ".join(f"{TITLES[name]} {scores[name]:.3f}" for name in _SHOWN if name in scores) or "no score"


def findings(summary: Mapping[str, Any]) -> list[str]:
    """The headline score first."""
    score, cohorts = in_words(summary["cross_validation"]), summary.get("cohorts", {})
    sentences = [f"Cross-validated on {summary['n_samples']} samples: {score}."]
    if summary.get("scheme") == LEAVE_ONE_OUT:
        sentences = [
            f"Cross-validated on {summary['n_samples']} samples, across the {len(cohorts['each'])} cohorts "
            f"of the column '{cohorts['column']}': {score}.",
            f"With folds that mix those cohorts: {in_words(cohorts['within'])}.",
        ]
    if adjusted := summary.get("adjusted"):
        gain = adjusted["gain"]
        doubt = "" if gain["low"] > 0 else ", which is no clear gain"
        sentences += [
            f"The covariates ({', '.join(adjusted['columns'])}) alone: {in_words(adjusted['covariates'])}.",
            f"With expression: {in_words(adjusted['both'])}.",
            f"Expression adds {gain['difference']:+.3f} to {TITLES[gain['metric']]} (95% interval "
            f"{gain['low']:+.3f} to {gain['high']:+.3f}){doubt}.",
        ]
    return sentences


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
