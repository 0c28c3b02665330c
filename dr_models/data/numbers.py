"""Turning cells of text into numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dr_models.data.text import MISSING

_GROUPED = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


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
        if b"," in data:
            text = self._without_commas(text)
        try:
            return _cast(text)
        except pa.ArrowInvalid:
            bad = pc.invert(pc.match_substring_regex(text, _PLAIN))
            raise BadCell(cells, bad, "is not a number. Correct the cell, or leave it empty.") from None

    def _without_commas(self, text: pa.Array) -> pa.Array:
        if not self._decimal_comma:
            with_comma = pc.match_substring(text, ",")
            if not pc.any(with_comma).as_py():
                return text
            if pc.all(pc.match_substring_regex(text.filter(with_comma), _GROUPED)).as_py():
                if pc.any(pc.match_substring_regex(text, r"\.|,.*,")).as_py():
                    return pc.replace_substring(text, ",", "")
                problem = (
                    "may have a decimal comma or a thousands separator. Save the numbers without commas."
                )
                raise BadCell(text, with_comma, problem)
            self._decimal_comma = True
        # 1.234 beside 5,67 is a thousand and more.
        if (
            pc.any(with_point := pc.match_substring(text, ".")).as_py()
            and pc.any(pc.match_substring(text, ",")).as_py()
        ):
            raise BadCell(text, with_point, "has a point, but other numbers have a decimal comma. Use one.")
        return pc.replace_substring(text, ",", ".")


def _cast(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
