"""Label, clinical, index and manifest tables, as people save them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dr_models.data import text
from dr_models.data.formats.gsea import read_cls
from dr_models.data.numbers import BadCell, NumberParser
from dr_models.data.text import Row, name_key
from dr_models.errors import UserError, examples

# Narrower than in a column of numbers, since "none", "-" or "ND" may well be a class.
_NO_TEXT = {"na", "n/a", "n.a.", "nan", "null", "#n/a", "#nv", "<na>"}
_SAMPLE_COLUMNS = ("sample", "sampleid", "geoaccession", "refinebioaccessioncode", "samplename", "id")
_HEAD = 200


def read_table(path: str | Path, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table as text, with "" for missing cells.

    The required `columns` are found whatever their letter case, and are named as they were asked for.
    A first column without a name, as R and pandas write row names, can serve as `sample`.
    """
    path = Path(path)
    if path.suffix.lower() == ".cls":
        labels = read_cls(path)
        return pd.DataFrame({"sample": map(str, range(1, len(labels) + 1)), "label": labels}, dtype=object)
    rows = text.read_rows(path)
    wanted = {name_key(name) for name in columns}
    naming = (at for at, row in enumerate(rows[:_HEAD]) if wanted and wanted <= set(map(name_key, row)))
    start = next(naming, None)
    header, *body = rows[text.find_header(rows[:_HEAD]) if start is None else start :]
    body = [row for row in body if row != header and not _is_remark(row, header)]
    if text.lacks_corner(header, body):
        header = ["", *header]
    for row in body:
        if text.filled_width(row) > len(header):
            raise UserError(
                f"{path}: the row that starts with '{row[0]}' has {len(row)} cells, but the header has "
                f"{len(header)}. Put quotes round text that holds the separator."
            )
    cells = [["" if cell.lower() in _NO_TEXT else cell for cell in row[: len(header)]] for row in body]
    table = pd.DataFrame(
        [row + [""] * (len(header) - len(row)) for row in cells], columns=header, dtype=object
    )
    table = table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]
    table.columns = _name_columns(list(table.columns), columns, path)
    return table


def _is_remark(row: Row, header: Row) -> bool:
    return row[0].startswith("#") and (text.filled_width(row) < 2 or len(row) < len(header))


def _name_columns(header: list[str], required: Sequence[str], path: Path) -> list[str]:
    names = [name or f"column {at + 1}" for at, name in enumerate(header)]
    for name in required:
        found = [at for at, cell in enumerate(header) if cell == name]
        found = found or [at for at, cell in enumerate(header) if name_key(cell) == name_key(name)]
        if not found and name == "sample":
            keys = list(map(name_key, header))
            found = [keys.index(key) for key in _SAMPLE_COLUMNS if key in keys][:1] or [0] * (not header[0])
        if len(found) != 1:
            raise UserError(
                f"{path} needs one column named '{name}' and has {len(found) or 'none'}. Its columns are "
                f"{examples(names, 20)}."
            )
        names[found[0]] = name
    return text.made_unique(names)


def with_names(table: pd.DataFrame, optional: Iterable[str]) -> pd.DataFrame:
    """Give the `optional` columns that the table has exactly these names, whatever their letter case."""
    keys = {name_key(name): name for name in optional if name not in table}
    return table.rename(columns=lambda name: keys.pop(name_key(name), name))


def to_numbers(series: pd.Series) -> np.ndarray:
    """A text column as floats, with NaN for the usual spellings of a missing value."""
    cells = ["" if pd.isna(cell) else str(cell).strip() for cell in series]
    try:
        return np.array(NumberParser()(pa.array(cells, pa.string())))
    except BadCell as error:
        raise UserError(f"Column '{series.name}', entry {error.index + 1}: {error}") from None


def match_samples(table: pd.DataFrame, sample_ids: Iterable[object], path: str | Path) -> pd.DataFrame:
    """The table's row for each sample, in the order of `sample_ids` and indexed by them."""
    ids = pd.Index([str(name) for name in sample_ids], dtype=object)
    if Path(path).suffix.lower() == ".cls":  # it has no ids, and goes by position
        if len(table) != len(ids):
            raise UserError(f"{path} has {len(table)} labels for {len(ids)} samples. It needs one for each.")
        return table.assign(sample=ids).set_axis(ids)
    listed = table[_id_column(table, ids)]
    rows = SampleRows(listed, table, path).find(ids)
    if (rows < 0).any():
        raise UserError(
            f"{path} has no row for {(rows < 0).sum()} of the {len(ids)} samples "
            f"({examples(ids[rows < 0])}). Its own ids look like {examples(listed)}. Add the rows or correct "
            "the ids."
        )
    return table.iloc[rows].set_axis(ids)


class SampleRows:
    """Finds samples in a table: by their exact ids, or else by what R or Excel made of them."""

    def __init__(self, listed: pd.Series, table: pd.DataFrame, path: str | Path) -> None:
        self._path = path
        self._exact = {name: row for row, name in enumerate(listed)}
        self._disputed = set(listed[listed.duplicated() & ~table.duplicated()])
        keys = Counter(map(_sample_key, self._exact))
        self._loose = {key: name for name in self._exact if keys[key := _sample_key(name)] == 1}

    def find(self, ids: Sequence[str] | pd.Index) -> np.ndarray:
        """Each sample's row number, or -1."""
        keys = Counter(map(_sample_key, ids))
        names = [
            name if name in self._exact or keys[key := _sample_key(name)] > 1 else self._loose.get(key, name)
            for name in ids
        ]
        if disputed := sorted(self._disputed.intersection(names)):
            raise UserError(
                f"{self._path} has differing rows for {examples(disputed)}. Keep one for each sample."
            )
        return np.array([self._exact.get(name, -1) for name in names], int)


def _id_column(table: pd.DataFrame, ids: pd.Index) -> str:
    """The column `sample`, or else the first of those that hold the most ids."""
    if "sample" in table:
        return "sample"
    keys = set(map(_sample_key, ids))
    return max(table.columns, key=lambda name: len(keys.intersection(map(_sample_key, table[name]))))


def _sample_key(name: object) -> str:
    """An id without letter case, leading zeros, or R's X prefix and full stops."""
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[-\s]", ".", str(name).strip().lower()))
