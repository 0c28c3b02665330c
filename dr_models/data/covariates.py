"""Annotations as numbers: a continuous variable, or the covariates to adjust for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dr_models.data.labels import one_spelling
from dr_models.data.tables import to_numbers
from dr_models.data.text import MISSING, NO_TEXT, is_number
from dr_models.errors import UserError, examples

_MOST_CODES = 5


def column_names(given: Sequence[str] | str | None) -> list[str]:
    """From a list, or from "age,sex"."""
    names = given.split(",") if isinstance(given, str) else given or []
    return list(dict.fromkeys(filter(None, (str(name).strip() for name in names))))


def is_unknown(column: pd.Series) -> pd.Series:
    """Which cells of a text column give no value."""
    return column.str.casefold().isin(NO_TEXT | {"", "unknown", "?"})


def as_numbers(column: pd.Series) -> np.ndarray | None:
    """A text column as floats, with NaN where nothing is known; None if it holds categories.

    Many different numbers with a stray word among them, such as ">89", are refused.
    """
    cells = column.mask(is_unknown(column) | column.str.casefold().isin(MISSING), "")
    distinct = cells[cells != ""].unique()
    words = [cell for cell in distinct if not is_number(cell)]
    if words and len(distinct) - len(words) > max(5, len(words)):
        raise UserError(
            f"Column '{column.name}' holds numbers, but also {examples(words)}. Correct or empty those cells."
        )
    if words or not len(distinct):
        return None
    numbers = to_numbers(cells)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def is_measurement(numbers: np.ndarray | None) -> bool:
    """Whether what `as_numbers` gave is a continuous variable. A few different numbers are groups' codes."""
    return numbers is not None and len(np.unique(numbers[~np.isnan(numbers)])) > _MOST_CODES


def covariate_matrix(annotations: pd.DataFrame, names: Sequence[str], source: object) -> pd.DataFrame:
    """Samples x terms, with NaN where a value is not known. `source` is the file to name in a message.

    Numbers stay as they are. A category gives a column such as "sex=male" for each value but its first.
    """
    terms: dict[str, np.ndarray] = {}
    for name in names:
        if (numbers := as_numbers(annotations[name])) is not None:
            terms[name] = numbers
            continue
        values = one_spelling(annotations[name], {}, str(source))
        unknown = is_unknown(values).to_numpy()
        if unknown.all():
            raise UserError(f"{source}: column '{name}' has no values for these samples. Leave it out.")
        for level in sorted(values[~unknown].unique(), key=str.casefold)[1:]:
            terms[f"{name}={level}"] = np.where(unknown, np.nan, values == level)
    return pd.DataFrame(terms, annotations.index, dtype=float)
