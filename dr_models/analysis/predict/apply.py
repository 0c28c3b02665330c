"""Predicting the samples of a study, and scoring the predictions."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.guards import check_tissue
from dr_models.analysis.predict.predictor import SURVIVAL, Predictor
from dr_models.analysis.predict.threshold import Prevalence
from dr_models.data.labels import one_spelling
from dr_models.data.matching import match_samples
from dr_models.data.study import StudyReader
from dr_models.data.tables import read_table
from dr_models.errors import UserError, errors_in, examples
from dr_models.phenotype.labels import varies
from dr_models.phenotype.metrics import score

log = logging.getLogger(__name__)

_FAR = 3.0  # of `distance`


def predict_study(
    predictor: Predictor,
    reader: StudyReader,
    n_drivers: int,
    reference: Path | None = None,
    prevalence: Prevalence | None = None,
    any_tissue: bool = False,
) -> pd.DataFrame:
    """`reference` is a table of a few of the samples and their labels."""
    if n_new := sum(predictor.probes.get(gene) != probe for gene, probe in reader.file.probes.items()):
        log.info(
            "%s: %d genes have no probe from training; this file's samples chose one.", reader.path, n_new
        )
    labels = _reference_labels(reference, reader, predictor) if reference else None
    if labels is not None or prevalence is not None:
        with _quietly():  # the second reading gives the same warnings
            scores = np.concatenate(_by_block(predictor.scores, reader))
        predictor = predictor.shifted(scores, labels, prevalence)
    table = pd.concat(_by_block(partial(predictor.tabulate, n_drivers=n_drivers), reader), ignore_index=True)
    with errors_in(reader.path):
        check_tissue(table["sample"], table["other_tissue"], any_tissue)
    if labels is not None:
        table.insert(table.columns.get_loc("seen_by_predictor"), "is_reference", (labels != "").to_numpy())
    for caution in sample_cautions(table):
        log.warning(caution)
    return table


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("dr_models")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _by_block(function: Callable[[pd.DataFrame], Any], reader: StudyReader) -> list[Any]:
    parts = []
    for block in reader.blocks():
        with errors_in(reader.path):
            parts.append(function(block))
    return parts


def _reference_labels(path: Path, reader: StudyReader, predictor: Predictor) -> pd.Series:
    """A label for each of the study's samples, empty for those that are no reference."""
    if predictor.outcome == SURVIVAL:
        raise UserError("A survival model takes no --reference. Give --prevalence, such as high=0.5.")
    table = read_table(path, [column := reader.options.label or "label"])
    labels = match_samples(table, reader.samples, path, {column}, complete=False)[column]
    labels = one_spelling(labels.where(labels.notna(), ""), reader.options.merge, str(path))
    log.info("%s labels %d of the samples, which now set the threshold.", path, (labels != "").sum())
    return labels


def sample_cautions(table: pd.DataFrame) -> list[str]:
    cautions = {
        "were among the predictor's training samples, so they are no test of it": table["seen_by_predictor"],
        "were among the encoder's training samples, without their labels": table.get("seen_by_encoder"),
        "are far from the training study, so their predictions are not to be trusted": table["distance"]
        > _FAR,
    }
    return [
        f"{affected.sum()} samples ({examples(table['sample'][affected])}) {caution}."
        for caution, affected in cautions.items()
        if affected is not None and affected.any()
    ]


def known_outcomes(reader: StudyReader, predictor: Predictor) -> dict[str, np.ndarray]:
    """The column `label`: each sample's value, or its class as the predictor spells it, or ""."""
    y = predictor.read_labels(reader.labels, reader.described_by)
    if not predictor.classes:
        return {"label": y}
    return {"label": np.array([*predictor.classes, ""], object)[np.nan_to_num(y, nan=-1).astype(int)]}


def scored_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Those with an outcome, less the samples that the predictor has learned from."""
    return table[_has_outcome(table) & ~table["seen_by_predictor"] & ~_is_reference(table)]


def _has_outcome(table: pd.DataFrame) -> pd.Series:
    outcome = table.filter(["label", "time", "event"])
    return (outcome.notna() & (outcome != "")).all(axis=1)


def _is_reference(table: pd.DataFrame) -> pd.Series:
    return table.get("is_reference", pd.Series(False, table.index))


def outcome_in(table: pd.DataFrame, predictor: Predictor) -> np.ndarray:
    """`y` for a table whose rows all have a label."""
    y = (
        predictor.read_labels(table["label"], "The table")
        if predictor.classes
        else table["label"].to_numpy(float)
    )
    return y.astype(int) if predictor.classes else y


def score_predictions(table: pd.DataFrame, predictor: Predictor) -> dict[str, Any]:
    new, n_seen = scored_rows(table), (_has_outcome(table) & table["seen_by_predictor"]).sum()
    scores: dict[str, Any] = {"n_scored": len(new), "n_left_out_as_seen": int(n_seen)}
    for name, column in {
        "n_reference": table.get("is_reference"),
        "n_seen_by_encoder": new.get("seen_by_encoder"),
    }.items():
        if column is not None:
            scores[name] = int(column.sum())
    prediction = predictor.prediction_in(new)
    if predictor.outcome == SURVIVAL:
        return scores | _survival_scores(prediction, new["time"].to_numpy(), new["event"].to_numpy() == 1)
    if varies(y := outcome_in(new, predictor)):
        scores |= score(y, prediction)
    if len(new) and predictor.classes:
        scores["accuracy"] = float((new["label"] == new["predicted"]).mean())
    return scores


def _survival_scores(risk: np.ndarray, time: np.ndarray, event: np.ndarray) -> dict[str, float]:
    from dr_models.numerics.cox import concordance  # numba is slow to import

    found = concordance(risk, time, event) if event.any() else np.nan
    return {"n_events": int(event.sum())} | ({} if np.isnan(found) else {"concordance": found})
