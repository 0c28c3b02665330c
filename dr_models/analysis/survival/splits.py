"""Dividing samples into training and test rows. A split is a boolean mask of its training rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.tables import match_samples, read_table
from dr_models.errors import UserError

TRAINING_SHARE = 0.7
MIN_EVENTS = 10


def draw_splits(event: np.ndarray, patients: np.ndarray, n_splits: int, seed: int) -> list[np.ndarray]:
    """Random splits that keep each patient's samples together, and the share of events even."""
    had_event = np.bincount(patients, event) > 0
    if had_event.sum() < MIN_EVENTS:
        raise UserError(
            f"Only {had_event.sum()} of the {len(had_event)} patients had an event. Training and testing "
            f"need at least {MIN_EVENTS}; check the event column, or use an end point with more events."
        )
    rng, splits = np.random.default_rng(seed), []
    for _ in range(n_splits):
        strata = (rng.permutation(np.flatnonzero(had_event == value)) for value in (True, False))
        training = np.concatenate([members[: round(TRAINING_SHARE * len(members))] for members in strata])
        splits.append(np.isin(patients, training))
    return splits


def read_splits(path: Path, samples: pd.Index, event: np.ndarray, patients: np.ndarray) -> list[np.ndarray]:
    """From a table of sample ids, then one column a split: 1 for training and 0 for test."""
    table = match_samples(read_table(path), samples, path).iloc[:, 1:]
    if table.shape[1] == 0 or not table.isin(["0", "1"]).all(axis=None):
        raise UserError(f"{path} needs sample ids, then one column a split: 1 for training, 0 for test.")
    splits = list((table == "1").to_numpy().T)
    for name, training in zip(table.columns, splits, strict=True):
        if not (event[training].any() and event[~training].any()):
            raise UserError(f"{path}: split '{name}' has no events on one side. Remove or redraw it.")
        if np.isin(patients[~training], patients[training]).any():
            raise UserError(
                f"{path}: split '{name}' has one patient, or copies of one sample, on both sides. "
                "Keep them together, or let the command draw the splits."
            )
    return splits
