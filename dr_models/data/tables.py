"""Label, clinical, index and manifest tables, as people save them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data import text
from dr_models.data.text import MISSING, Row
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
    rows = read_rows(path)
    wanted = {_name_key(name) for name in columns}
    naming = (at for at, row in enumerate(rows[:_HEAD]) if wanted and wanted <= set(map(_name_key, row)))
    start = next(naming, None)
    header, *body = rows[text.find_header(rows[:_HEAD]) if start is None else start :]
    body = [row for row in body if row != header and not _is_remark(row, header)]
    if body and all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body):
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


def read_rows(path: Path) -> list[Row]:
    """The rows of a text file, or of a workbook's first sheet, that hold anything."""
    if path.suffix.lower() in text.SPREADSHEETS:
        rows = next(iter(text.read_sheets(path).values()), [])
    else:
        with text.open_text(path) as file:
            lines = file.readlines()
            rows = list(text.split(lines, text.find_separator(lines[:_HEAD])))
    if not (rows := [row for row in rows if any(row)]):
        raise UserError(f"{path} is empty. It needs a header and a row for each entry.")
    return rows


def _is_remark(row: Row, header: Row) -> bool:
    return row[0].startswith("#") and text.filled_width(row) < max(len(header), 2)


def _name_key(name: str) -> str:
    return re.sub(r"[\s_.#-]", "", name).lower()


def _name_columns(header: list[str], required: Sequence[str], path: Path) -> list[str]:
    names = [name or f"column {at + 1}" for at, name in enumerate(header)]
    for name in required:
        found = [at for at, cell in enumerate(header) if cell == name]
        found = found or [at for at, cell in enumerate(header) if _name_key(cell) == _name_key(name)]
        if not found and name == "sample":
            keys = list(map(_name_key, header))
            found = [keys.index(key) for key in _SAMPLE_COLUMNS if key in keys][:1] or [0] * (not header[0])
        if len(found) != 1:
            raise UserError(
                f"{path} needs one column named '{name}' and has {len(found) or 'none'}. Its columns are "
                f"{examples(names, 20)}."
            )
        names[found[0]] = name
    repeats = pd.Series(names).groupby(names).cumcount()
    return [f"{name}.{repeat}" if repeat else name for name, repeat in zip(names, repeats, strict=True)]


def with_names(table: pd.DataFrame, optional: Iterable[str]) -> pd.DataFrame:
    """Give the `optional` columns that the table has exactly these names, whatever their letter case."""
    keys = {_name_key(name): name for name in optional if name not in table}
    return table.rename(columns=lambda name: keys.pop(_name_key(name), name))


def to_numbers(series: pd.Series) -> np.ndarray:
    """A text column as floats, with NaN for the usual spellings of a missing value."""
    cells = series.astype(object).fillna("").astype(str).str.strip().str.replace("\u2212", "-")
    cells = cells.mask(cells.str.lower().isin(MISSING), "nan")
    with_comma = cells[cells.str.contains(",", regex=False)]
    if len(with_comma) and with_comma.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?").all():
        raise UserError(
            f"Column '{series.name}': the comma in '{with_comma.iloc[0]}' may mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(float)
    if len(bad := cells[np.isnan(numbers) & (cells != "nan")]):
        raise UserError(
            f"Column '{series.name}' must hold numbers, but has {examples(map(repr, bad.unique()))}. "
            "Correct these cells, or leave them empty."
        )
    return numbers


def match_samples(table: pd.DataFrame, sample_ids: Iterable[object], path: str | Path) -> pd.DataFrame:
    """The table's row for each sample, in the order of `sample_ids` and indexed by them."""
    ids = pd.Index([str(name) for name in sample_ids])
    rows = locate_samples(table, ids, path)
    if (rows < 0).any():
        raise UserError(
            f"{path} has no row for {(rows < 0).sum()} of the {len(ids)} samples ({examples(ids[rows < 0])}). "
            f"Its own ids look like {examples(table[_id_column(table, ids)])}. Add the rows or correct the ids."
        )
    return table.iloc[rows].set_axis(ids)


def locate_samples(table: pd.DataFrame, ids: pd.Index, path: str | Path) -> np.ndarray:
    """Each sample's row number in the table, or -1."""
    listed = table[_id_column(table, ids)]
    repeats = listed.duplicated().to_numpy()
    if (clash := listed[repeats & ~table.duplicated().to_numpy() & listed.isin(ids)]).size:
        raise UserError(f"{path} has different rows for the same sample ({examples(clash)}). Keep one each.")
    rows = pd.Series(np.flatnonzero(~repeats), listed[~repeats])
    exact = rows.reindex(ids, fill_value=-1).to_numpy()
    if (exact >= 0).all():
        return exact
    # The rest may differ by what R or Excel did to them, provided that leaves no doubt.
    rows.index, keys = _sample_keys(rows.index), _sample_keys(ids)
    loose = rows[~rows.index.duplicated(keep=False)].reindex(keys, fill_value=-1).to_numpy()
    return np.where((exact < 0) & ~keys.duplicated(keep=False), loose, exact)


def _id_column(table: pd.DataFrame, ids: pd.Index) -> str:
    """The column `sample`, or else the first of those that hold the most ids."""
    if "sample" in table:
        return "sample"
    keys = _sample_keys(ids)
    return max(table.columns, key=lambda name: keys.isin(_sample_keys(table[name])).sum())


def _sample_keys(ids: Iterable[object]) -> pd.Index:
    """Ids without letter case, leading zeros, or R's X prefix and full stops."""
    keys = (re.sub(r"[-\s]", ".", str(name).strip().lower()) for name in ids)
    return pd.Index([re.sub(r"^x?0*(?=\d)", "", key) for key in keys], dtype=object)
