"""Turning cells of text into numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dr_models.data.text import MISSING, is_number

_GROUPED = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_NO_NUMBER = "is not a number. Correct or empty the cell, or delete a column that holds no values."
_MANY = 100


class BadCell(ValueError):
    """A cell that is no number; the caller knows where `index` lies."""

    def __init__(self, cells: pa.Array, which: pa.Array, problem: str) -> None:
        self.index = pc.index(which, True).as_py()
        super().__init__(f"'{cells[self.index]}' {problem}")


class NumberParser:
    """Parses one table's cells, block by block, and remembers how the table writes its numbers."""

    def __init__(self, decimal_comma: bool = False) -> None:
        self._decimal_comma = decimal_comma
        self._plain = True

    def __call__(self, cells: pa.Array) -> np.ndarray:
        """Floats, with NaN for nulls and for the spellings of a missing value."""
        if self._plain:
            try:
                return _cast(cells)
            except pa.ArrowInvalid:
                self._plain = False
        text = pc.ascii_lower(cells)
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), pa.scalar(None, pa.string()), text)
        data = text.buffers()[2].to_pybytes()
        if "\u2212".encode() in data:
            text = pc.replace_substring(text, "\u2212", "-")
        if b"," in data and (with_comma := pc.match_substring(text, ",")).true_count:
            text = self._without_commas(text, with_comma)
        try:
            return _cast(text)
        except pa.ArrowInvalid:
            raise BadCell(cells, pc.invert(pc.match_substring_regex(text, _PLAIN)), _NO_NUMBER) from None

    def _without_commas(self, text: pa.Array, with_comma: pa.Array) -> pa.Array:
        n_commas, with_point = with_comma.true_count, pc.match_substring(text, ".")
        if not self._decimal_comma and pc.match_substring_regex(text, _GROUPED).true_count == n_commas:
            if with_point.true_count or pc.match_substring_regex(text, ",.*,").true_count:
                return pc.replace_substring(text, ",", "")
            # Many numbers that all end in three digits have three decimals; some counts would be small.
            if n_commas < max(len(text) - text.null_count, _MANY):
                problem = (
                    "may have a decimal comma or a thousands separator. Save the numbers without commas."
                )
                raise BadCell(text, with_comma, problem)
        if with_point.true_count:
            raise BadCell(
                text, with_comma, "has a comma, but other numbers have a point. Correct it or them."
            )
        self._decimal_comma = True
        return pc.replace_substring(text, ",", ".")


def thousands_point(cells: Sequence[str], least: int) -> str | None:
    """A cell such as 6.339, if it has `least` like it and all other numbers are whole and below 1000.

    Numbers with three decimals are hardly ever whole, so these points mark thousands.
    """
    cells = [cell for cell in cells if is_number(cell) and cell != "0"]
    pointed = [cell for cell in cells if not (cell.isdigit() and len(cell) < 4)]
    grouped = all(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", cell) for cell in pointed)
    n_whole = len(cells) - len(pointed)
    return pointed[0] if grouped and len(pointed) >= least and n_whole >= max(0.1 * len(cells), 3) else None


def _cast(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
