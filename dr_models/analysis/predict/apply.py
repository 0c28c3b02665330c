"""Predicting the samples of a file, and scoring the predictions."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.predictor import Predictor
from dr_models.benchmark.metrics import score
from dr_models.data.labels import keep_labelled, read_label_table
from dr_models.data.readers import ExpressionFile
from dr_models.data.scale import CONVERSIONS
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_FAR = 3.0  # of `distance`
_SCORE_NAMES = {"mcc": "MCC", "auroc": "AUROC", "one_minus_brier": "1 - Brier", "accuracy": "accuracy"}


def predict_file(predictor: Predictor, file: ExpressionFile, scale: str, n_drivers: int) -> pd.DataFrame:
    if n_new := sum(predictor.probes.get(gene) != probe for gene, probe in file.probes.items()):
        log.info("%s: %d genes have no probe from training; this file's samples chose one.", file.path, n_new)
    parts = []
    for block in file.log2_blocks(scale):
        try:
            parts.append(predictor.predict(block, n_drivers))
        except UserError as error:
            raise UserError(f"{file.path}: {error}") from error
    log.info("%s: %s.", file.path, CONVERSIONS[file.scale])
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


def read_labels(path: Path, samples: pd.Index, classes: tuple[str, str]) -> np.ndarray:
    """Each sample's class as the predictor spells it, or "" where it has none."""
    positions = pd.DataFrame({"position": np.arange(len(samples))}, samples)
    positions, table = keep_labelled(positions, read_label_table(path), path)
    found = table["label"].str.casefold().map({name.casefold(): name for name in classes})
    if found.empty or found.isna().any():
        raise UserError(
            f"{path} gives the samples {examples(table['label'].unique()) or 'no labels'}, and the predictor "
            f"knows {classes[0]} and {classes[1]}. Use these, and leave other samples' labels empty."
        )
    labels = np.full(len(samples), "", object)
    labels[positions["position"]] = found.to_numpy()
    return labels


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
