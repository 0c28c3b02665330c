"""Times and events, from clinical tables and from Python."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dr_models.data.study import StudyReader
from dr_models.data.tables import to_numbers
from dr_models.data.text import NO, UNKNOWN, YES, name_key
from dr_models.errors import UserError, errors_in, examples
from dr_models.numerics.cox import check_outcome

_EVENT_WORDS = {
    *("dead", "deceased", "died", "death", "expired", "dead of disease", "died of disease", "dod", "event"),
    *("relapse", "relapsed", "recurrence", "recurred", "progression", "progressed", "recurred progressed"),
}
_CENSORED_WORDS = {
    *("alive", "living", "censored", "censor", "lost to follow up", "disease free", "diseasefree", "ned"),
    *("no event", "no relapse", "no recurrence", "no progression"),
}
_DEATH_TIME = re.compile(r"\w*(daystodeath|deathdaysto)\w*")
_FOLLOW_UP_TIME = re.compile(r"\w*(days(to)?last(follow|contact|knownalive)|lastcontactdaysto)\w*")
_STRAY_NEGATIVE_TIMES = 0.02  # TCGA has a few follow-ups of -1 or -2 days
# Under such a heading, "yes" may well mean that there was no event.
_INVERTED_HEADING = re.compile(r"cens|cnsr|alive|living|surviv(ed|or)|^surviv(al|es?)$|free$", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    time: str = "time"
    event: str = "status"
    event_values: list[str] | None = None


class Outcome(NamedTuple):
    time: np.ndarray
    event: np.ndarray

    def take(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.time[rows], self.event[rows])


def as_outcome(y: Any, n_samples: int) -> Outcome:
    """From (time, event), a two-column table, or scikit-survival's array, which has the event first."""
    is_pair = isinstance(y, tuple | list) and len(y) == 2
    parts = y if is_pair else [column for _, column in pd.DataFrame(y).items()]
    if len(parts) != 2:
        raise UserError("Give the outcome as (time, event), or as a table with those two columns.")
    time, event = parts
    if np.isin(time, (0, 1)).all() and not np.isin(event, (0, 1)).all():
        time, event = event, time
    return Outcome(*check_outcome(time, event, n_samples))


def read_outcomes(reader: StudyReader, columns: Columns) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each sample's time and event, NaN if unknown, and notes on how they were read."""
    table = reader.annotations
    with errors_in(reader.described_by):
        event = read_events(table[columns.event], columns.event_values)
        time, notes = read_follow_up(table, columns.time, event)
    marks = table[columns.event][event == 1].unique()
    return (
        time,
        event,
        [f"In the column '{columns.event}', an event is marked by: {examples(marks)}.", *notes],
    )


def read_follow_up(table: pd.DataFrame, column: str, event: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each sample's time, NaN if unknown, and notes on it. Deaths and last contacts may be in two columns."""
    times, notes = _read_times(table[column]), []
    death, follow_up = (
        [name for name in table if pattern.fullmatch(name_key(name)) and (table[name] != "").any()]
        for pattern in (_DEATH_TIME, _FOLLOW_UP_TIME)
    )
    if death and follow_up and column in death + follow_up:
        died, last_seen = (
            np.fmax.reduce([_read_times(table[n]) for n in names]) for names in (death, follow_up)
        )
        if (event[~np.isnan(died + event)] == 1).all():  # so the event is death, and not a relapse, say
            times = np.where(event == 1, np.where(np.isnan(died), times, died), last_seen)
            notes.append(
                f"Times are from {examples(death)} for deaths, and the latest of {examples(follow_up)} for "
                "the others."
            )
    lacking = [np.isnan(times[event == value]).mean() if (event == value).any() else 0 for value in (0, 1)]
    if max(lacking) - min(lacking) > 0.5:
        raise UserError(
            f"Column '{column}' has no time for {max(lacking):.0%} of the samples "
            f"{'with' if lacking[1] > lacking[0] else 'without'} an event, and leaving them out would bias "
            "every result. Give one column with the time to the event or else to the last follow-up."
        )
    if (negative := (times < 0) | np.isinf(times)).mean() > _STRAY_NEGATIVE_TIMES:
        raise UserError(
            f"Column '{column}' has negative or infinite times "
            f"({examples(table.index[negative])}). Correct them, or empty those cells to "
            "leave the samples out."
        )
    if negative.any():
        notes.append(f"Negative or infinite times are taken as unknown ({examples(table.index[negative])}).")
    return np.where(negative, np.nan, times), notes


def _read_times(column: pd.Series) -> np.ndarray:
    """The latest, where a patient's rows gave several."""
    cells = column.reset_index(drop=True).str.split("; ").explode()
    times = to_numbers(cells.mask(cells.map(_plain).isin(UNKNOWN), ""))
    return pd.Series(times, cells.index).groupby(level=0).max().to_numpy()


def read_events(column: pd.Series, event_values: list[str] | None = None) -> np.ndarray:
    """1 for an event, 0 if censored, NaN if unknown. A coding that could be read both ways is refused."""
    codes = column.map(_plain)
    known = ~codes.isin(UNKNOWN)
    found = set(codes[known])
    listed = f"Column '{column.name}' holds {examples(map(repr, sorted(set(column[known]))), 8) or 'nothing'}"
    if event_values:
        events = set(map(_plain, event_values))
        if not events <= found:
            raise UserError(
                f"{listed}, but --event-value is {examples(event_values)}. Name values that occur."
            )
    elif found and column[known].str.match(r"\s*[01]:").all():  # cBioPortal's 1 always marks the event
        events = set(codes[column.str.match(r"\s*1:")])
    elif found <= _EVENT_WORDS | _CENSORED_WORDS:
        events = _EVENT_WORDS
    elif found <= YES | NO and not _INVERTED_HEADING.search(str(column.name)):
        events = set(YES)
    else:
        example = "--event-value 2 if 2 means dead, as in R" if found == {"1", "2"} else "--event-value VALUE"
        raise UserError(f"{listed}, and it is not clear which marks an event. Say which with {example}.")
    if not events & found:
        raise UserError(
            f"{listed}, so there are no events. If a value marks one, name it with --event-value."
        )
    return np.where(known, codes.isin(events), np.nan)


def _plain(cell: str) -> str:
    """Lower-case words; cBioPortal's "1:DECEASED" becomes "deceased", and "1.0" becomes "1"."""
    cell = re.sub(r"^\d+:|(?<=\d)[.,]0+$", "", cell.strip().lower())
    return re.sub(r"(?:[\s_/\[\]]|(?<=\w)-)+", " ", cell).strip()
