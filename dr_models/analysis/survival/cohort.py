"""A study's patients with their outcomes. Each counts once, however many samples they gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.analysis.covariates import checked_covariates
from dr_models.analysis.inputs import encode
from dr_models.analysis.survival.outcome import Columns, Outcome, read_outcomes
from dr_models.analysis.survival.splits import MIN_EVENTS
from dr_models.data.options import StudyOptions
from dr_models.data.sources import Source
from dr_models.data.study import StudyReader
from dr_models.data.text import matching
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError, examples

_TCGA_NORMAL = r"(?i)TCGA[-._]\w\w[-._]\w{4}[-._][12]\d"


@dataclass(frozen=True)
class Cohort:
    path: Path
    features: pd.DataFrame  # patients x genes or latents
    outcome: Outcome  # of each patient
    patient_rows: pd.Series  # for each sample id, its row of `features`
    columns: Columns
    notes: list[str]
    log2: pd.DataFrame  # the samples behind `features`
    probes: dict[str, str]
    encoder: FrozenEncoder | None
    covariates: pd.DataFrame | None  # patients x terms
    adjusted_for: Sequence[str]  # the annotations behind them

    @property
    def noun(self) -> str:
        """What a feature is."""
        return "latent" if self.encoder else "gene"


def read_cohort(
    source: Source,
    options: StudyOptions,
    columns: Columns,
    encoder: Path | None = None,
    adjust: Sequence[str] = (),
) -> Cohort:
    if columns.time == columns.event or options.patient in (columns.time, columns.event):
        raise UserError("--time, --event and --patient must name different columns.")
    if {columns.time.casefold(), columns.event.casefold()} & set(map(str.casefold, adjust)):
        raise UserError("--adjust names the time or the event, which is the outcome. Leave it out.")
    frozen = FrozenEncoder(encoder) if encoder else None
    reader = StudyReader(source, options, frozen, [columns.time, columns.event, *adjust])
    is_normal = matching(reader.samples, _TCGA_NORMAL)
    if n_normal := 0 if is_normal.all() else is_normal.sum():
        reader.keep(~is_normal)
    table = reader.annotations
    time, event, notes = read_outcomes(reader, columns)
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
    covariates = None
    if adjust:
        by_sample = checked_covariates(
            study.annotations.loc[rows.index], adjust, len(features), reader.described_by
        )
        covariates = by_sample.groupby(rows.to_numpy()).mean()
    log2 = study.expression.loc[rows.index]
    return Cohort(
        reader.path, features, outcome, rows, columns, notes, log2, study.probes, frozen, covariates, adjust
    )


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
