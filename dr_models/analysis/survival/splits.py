"""Dividing patients into training and test rows. A split is a boolean mask of its training rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.matching import match_samples
from dr_models.data.patients import is_patient_column
from dr_models.data.tables import read_table
from dr_models.errors import UserError

TRAINING_SHARE = 0.7
MIN_EVENTS = 10


def draw_splits(had_event: np.ndarray, n_splits: int, seed: int) -> list[np.ndarray]:
    """Random splits that keep the share of events even."""
    if had_event.sum() < MIN_EVENTS:
        raise UserError(
            f"Only {had_event.sum()} of the {len(had_event)} patients had an event. Training and testing "
            f"need at least {MIN_EVENTS}; check the event column, or use an end point with more events."
        )
    rng, splits = np.random.default_rng(seed), []
    for _ in range(n_splits):
        strata = (rng.permutation(np.flatnonzero(had_event == value)) for value in (True, False))
        training = np.concatenate([members[: round(TRAINING_SHARE * len(members))] for members in strata])
        splits.append(np.isin(np.arange(len(had_event)), training))
    return splits


def read_splits(path: Path, patient_rows: pd.Series, event: np.ndarray) -> list[np.ndarray]:
    """From a table of sample ids, then one column a split: 1 for training and 0 for test."""
    table = match_samples(read_table(path), patient_rows.index, path)
    table = table.loc[:, ~table.columns.map(is_patient_column).astype(bool)]
    if table.shape[1] == 0 or not table.isin(["0", "1"]).all(axis=None):
        raise UserError(f"{path} needs sample ids, then one column a split: 1 for training, 0 for test.")
    shares = (table == "1").groupby(patient_rows.to_numpy()).mean()
    splits = list((shares == 1).to_numpy().T)
    for name, training in zip(table.columns, splits, strict=True):
        if not (event[training].any() and event[~training].any()):
            raise UserError(f"{path}: split '{name}' has no events on one side. Remove or redraw it.")
        if (shares[name] % 1).any():
            raise UserError(
                f"{path}: split '{name}' has one patient, or copies of one sample, on both sides. "
                "Keep them together, or let the command draw the splits."
            )
    return splits
