"""Predicting the samples of a study, and scoring the predictions."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.predictor import Predictor
from dr_models.data.study import StudyReader
from dr_models.errors import UserError, errors_in, examples
from dr_models.phenotype.metrics import score

log = logging.getLogger(__name__)

_FAR = 3.0  # of `distance`
_SCORE_NAMES = {"mcc": "MCC", "auroc": "AUROC", "one_minus_brier": "1 - Brier", "accuracy": "accuracy"}


def predict_study(predictor: Predictor, reader: StudyReader, n_drivers: int) -> pd.DataFrame:
    if n_new := sum(predictor.probes.get(gene) != probe for gene, probe in reader.file.probes.items()):
        log.info(
            "%s: %d genes have no probe from training; this file's samples chose one.", reader.path, n_new
        )
    parts = []
    for block in reader.blocks():
        with errors_in(reader.path):
            parts.append(predictor.predict(block, n_drivers))
    table = pd.concat(parts, ignore_index=True)
    cautions = {
        "were among the predictor's training samples, so they are no test of it": table["seen_by_predictor"],
        "were among the encoder's training samples, without their labels": table.get("seen_by_encoder"),
        "are far from the training study, so their probabilities are not to be trusted": table["distance"]
        > _FAR,
    }
    for caution, affected in cautions.items():
        if affected is not None and affected.any():
            log.warning("%d samples (%s) %s.", affected.sum(), examples(table["sample"][affected]), caution)
    return table


def known_labels(reader: StudyReader, classes: tuple[str, str]) -> np.ndarray:
    """Each sample's class as the predictor spells it, or "" where it has none."""
    found = reader.labels.str.casefold().map({"": ""} | {name.casefold(): name for name in classes})
    if found.isna().any():
        raise UserError(
            f"{reader.described_by} gives the samples {examples(filter(None, reader.labels.unique()))}, and "
            f"the predictor knows {classes[0]} and {classes[1]}. Rename labels with --merge, or leave the "
            "other samples out with --classes."
        )
    return found.to_numpy(object)


def score_predictions(table: pd.DataFrame, classes: tuple[str, str]) -> dict[str, Any]:
    """Over the rows with a `label`, less the predictor's own training samples."""
    labelled = table[table["label"] != ""]
    new = labelled[~labelled["seen_by_predictor"]]
    scores: dict[str, Any] = {"n_scored": len(new), "n_left_out_as_seen": len(labelled) - len(new)}
    if "seen_by_encoder" in new:
        scores["n_seen_by_encoder"] = int(new["seen_by_encoder"].sum())
    if new["label"].nunique() == 2:
        scores |= score((new["label"] == classes[1]).to_numpy(int), new[f"p_{classes[1]}"].to_numpy())
    if len(new):
        scores["accuracy"] = float((new["label"] == new["predicted"]).mean())
    return scores


def in_words(scores: dict[str, Any]) -> str:
    shown = [f"{title} {scores[name]:.3f}" for name, title in _SCORE_NAMES.items() if name in scores]
    return ", ".join(shown) or "no score"
