"""A study's patients with their outcomes. Each counts once, however many samples they gave."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.analysis.inputs import encode
from dr_models.analysis.survival.outcome import Outcome, read_events, read_follow_up
from dr_models.analysis.survival.splits import MIN_EVENTS
from dr_models.data.options import StudyOptions
from dr_models.data.sources import Source
from dr_models.data.study import StudyReader
from dr_models.data.text import matching
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError, errors_in, examples

_TCGA_NORMAL = r"(?i)TCGA[-._]\w\w[-._]\w{4}[-._][12]\d"


@dataclass(frozen=True)
class Columns:
    time: str = "time"
    event: str = "status"
    event_values: list[str] | None = None


@dataclass(frozen=True)
class Cohort:
    path: Path
    features: pd.DataFrame  # patients x genes or latents
    outcome: Outcome  # of each patient
    patient_rows: pd.Series  # for each sample id, its row of `features`
    time_column: str
    noun: str  # what a feature is
    notes: list[str]


def read_cohort(
    source: Source, options: StudyOptions, columns: Columns, encoder: Path | None = None
) -> Cohort:
    if columns.time == columns.event or options.patient in (columns.time, columns.event):
        raise UserError("--time, --event and --patient must name different columns.")
    frozen = FrozenEncoder(encoder) if encoder else None
    reader = StudyReader(source, options, frozen, [columns.time, columns.event])
    is_normal = matching(reader.samples, _TCGA_NORMAL)
    if n_normal := 0 if is_normal.all() else is_normal.sum():
        reader.keep(~is_normal)
    table = reader.annotations
    with errors_in(reader.described_by):
        event = read_events(table[columns.event], columns.event_values)
        time, notes = read_follow_up(table, columns.time, event)
    marks = table[columns.event][event == 1].unique()
    notes.insert(0, f"In the column '{columns.event}', an event is marked by: {examples(marks)}.")
    if n_normal:
        notes.append(f"Left out {n_normal} samples whose TCGA barcodes mark them as normal tissue.")
    if not (known := ~np.isnan(time + event)).any():
        raise UserError(f"{reader.described_by}: no sample has both a time and an event. Fill them in.")
    if not known.all():
        notes.append(
            f"Left out for want of a time or event: {(~known).sum()} ({examples(table.index[~known])})."
        )
    reader.keep(known)
    study = reader.load()
    features = study.expression
    if frozen:
        features, note = encode(features, frozen)
        notes.append(note)
    features, outcome, rows = _by_patient(
        features, Outcome(time[known], event[known] == 1), study.patients, notes
    )
    _require_comparable_pairs(outcome, reader.described_by)
    return Cohort(reader.path, features, outcome, rows, columns.time, "latent" if frozen else "gene", notes)


def _by_patient(
    features: pd.DataFrame, outcome: Outcome, patients: pd.Series, notes: list[str]
) -> tuple[pd.DataFrame, Outcome, pd.Series]:
    """Each patient's mean features and outcome, and the row that each sample went into."""
    codes, names = pd.factorize(patients)
    if len(names) == len(codes):
        return features, outcome, pd.Series(codes, features.index)
    # Times that differ count from each biopsy, so the longest belongs to the first.
    first = pd.Series(outcome.time).groupby(codes).idxmax().to_numpy()
    is_first = (outcome.time == outcome.time[first][codes]) & (outcome.event == outcome.event[first][codes])
    notes.append(
        f"The {len(codes)} samples come from {len(names)} patients, and each patient's are averaged."
    )
    if len(names) < min(len(codes) / 5, MIN_EVENTS) and not is_first.all():
        raise UserError(
            f"The {len(codes)} samples seem to come from {len(names)} patients ({examples(names)}), whose "
            "samples differ in outcome. Name the column of patient ids with --patient, or pass --patient "
            "none."
        )
    if not is_first.all():
        notes.append(
            f"Left out, as another sample of the same patient has a longer time or another event: "
            f"{(~is_first).sum()} ({examples(features.index[~is_first])})."
        )
    means = features[is_first].groupby(codes[is_first]).mean().set_axis(names)
    return means, outcome.take(first), pd.Series(codes, features.index)[is_first]


def _require_comparable_pairs(outcome: Outcome, source: Path) -> None:
    time, event = outcome
    if event.any() and not ((time > time[event].min()) | ((time == time[event].min()) & ~event)).any():
        raise UserError(
            f"{source}: no two patients can be compared, as nobody outlives an event: all events are tied at "
            f"the time {time[event].min():g}. Check the column of times."
        )
