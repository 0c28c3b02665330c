"""Times and events, from clinical tables and from Python."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dr_models.data.tables import to_numbers
from dr_models.data.text import NO, YES
from dr_models.errors import UserError, examples
from dr_models.numerics.cox import check_outcome

_EVENT_WORDS = {
    *("dead", "deceased", "died", "death", "expired", "dead of disease", "died of disease", "dod", "event"),
    *("relapse", "relapsed", "recurrence", "recurred", "progression", "progressed", "recurred progressed"),
}
_CENSORED_WORDS = {
    *("alive", "living", "censored", "censor", "lost to follow up", "disease free", "diseasefree", "ned"),
    *("no event", "no relapse", "no recurrence", "no progression"),
}
_UNKNOWN = {"", "unknown", "not reported", "not available"}
# Under such a heading, "yes" may well mean that there was no event.
_INVERTED_HEADING = re.compile(r"cens|cnsr|alive|living|surviv(ed|or)|^surviv(al|es?)$|free$", re.IGNORECASE)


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


def read_times(column: pd.Series) -> np.ndarray:
    """Floats, with NaN where the time is unknown."""
    times = to_numbers(column.mask(column.map(_plain).isin(_UNKNOWN), ""))
    if (wrong := (times < 0) | np.isinf(times)).any():
        raise UserError(
            f"Column '{column.name}' has negative or infinite times ({examples(column.index[wrong])}). "
            "Correct them, or empty those cells to leave the samples out."
        )
    return times


def read_events(column: pd.Series, event_values: list[str] | None = None) -> np.ndarray:
    """1 for an event, 0 if censored, NaN if unknown. A coding that could be read both ways is refused."""
    codes = column.map(_plain)
    known = ~codes.isin(_UNKNOWN)
    found = set(codes[known])
    listed = f"Column '{column.name}' holds {examples(map(repr, sorted(set(column[known]))), 8) or 'nothing'}"
    if event_values:
        events = set(map(_plain, event_values))
        if not events <= found:
            raise UserError(
                f"{listed}, but --event-value is {examples(event_values)}. Name values that occur."
            )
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
