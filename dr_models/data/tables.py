"""Label, clinical, index and manifest tables, as people save them and as portals hand them out."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dr_models.data import text
from dr_models.data.formats.gsea import read_cls
from dr_models.data.numbers import BadCell, NumberParser, thousands_point
from dr_models.data.text import Row, name_key
from dr_models.errors import UserError, examples

# Names of the column of sample ids, as `name_key` leaves them, best first.
SAMPLE_COLUMNS = (
    "sample", "sampleid", "geoaccession", "refinebioaccessioncode", "samplename", "sampleidentifier",
    "bcrsamplebarcode", "sourcename", "id",
)  # fmt: skip
_HEAD = 200


def read_table(path: str | Path, columns: Sequence[str] = (), expected: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table as text, with "" for missing cells.

    The required `columns` are found whatever their letter case, and are named as they were asked for.
    A first column without a name, as R and pandas write row names, can serve as `sample`. The `expected`
    columns need not be there, but help to find the header.
    """
    path = Path(path)
    if path.suffix.lower() == ".cls":
        labels = read_cls(path)
        return pd.DataFrame({"sample": map(str, range(1, len(labels) + 1)), "label": labels}, dtype=object)
    rows = text.read_rows(path)
    header, *body = rows[_header_row(rows[:_HEAD], [*columns, *expected]) :]
    # TCGA's biotab files follow the header with other names for the columns, and then their codes.
    start = next((at + 1 for at, row in enumerate(body[:2]) if row[-1].startswith("CDE_ID:")), 0)
    body = [row for row in body[start:] if row != header and not _is_remark(row, header)]
    if text.lacks_corner(header, body):
        header = ["", *header]
    for row in body:
        if text.filled_width(row) > len(header):
            raise UserError(
                f"{path}: the row that starts with '{row[0]}' has {len(row)} cells, but the header has "
                f"{len(header)}. Put quotes round text that holds the separator."
            )
    cells = [["" if cell.lower() in text.NO_TEXT else cell for cell in row[: len(header)]] for row in body]
    table = pd.DataFrame(
        [row + [""] * (len(header) - len(row)) for row in cells], columns=header, dtype=object
    )
    table = table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]
    table.columns = _name_columns(list(table.columns), columns, path)
    return table


def _header_row(rows: list[Row], columns: Sequence[str]) -> int:
    """The first that names the columns. cBioPortal names them in remarks too, above the real header."""
    wanted = {name_key(name) for name in columns}
    naming = [at for at, row in enumerate(rows) if wanted and wanted <= set(map(name_key, row))]
    plain = [at for at in naming if not rows[at][0].startswith("#")]
    n_remarks = next((at for at, row in enumerate(rows) if not row[0].startswith("#")), 0)
    if any(cell.upper() in ("STRING", "#STRING") for row in rows[:n_remarks] for cell in row):
        return n_remarks
    return next(iter(plain or naming), text.find_header(rows))


def _is_remark(row: Row, header: Row) -> bool:
    return row[0].startswith("#") and (text.filled_width(row) < 2 or len(row) < len(header))


def _name_columns(header: list[str], required: Sequence[str], path: Path) -> list[str]:
    names = [name or f"column {at + 1}" for at, name in enumerate(header)]
    for name in required:
        found = find_columns(header, name)
        if not found and name == "sample":
            keys = list(map(name_key, header))
            found = [keys.index(key) for key in SAMPLE_COLUMNS if key in keys][:1] or [0] * (not header[0])
        if len(found) != 1:
            raise UserError(
                f"{path} needs one column named '{name}' and has {len(found) or 'none'}. Its columns are "
                f"{examples(names, 20)}."
            )
        names[found[0]] = name
    return text.made_unique(names)


def find_columns(header: Sequence[str], name: str) -> list[int]:
    """The columns of this name: exactly, or else in any letter case, or else as a portal wraps it.

    GDC writes demographic.vital_status, and ArrayExpress Characteristics[disease].
    """
    key = name_key(name)
    return (
        [at for at, cell in enumerate(header) if cell == name]
        or [at for at, cell in enumerate(header) if name_key(cell) == key]
        or [
            at for at, cell in enumerate(header) if (inner := _WRAPPED.fullmatch(cell)) and _holds(inner, key)
        ]
    )


_SECTIONS = r"cases|demographic|diagnoses|follow_ups|samples|exposures"
_WRAPPED = re.compile(rf"(?i)characteristics ?\[(.+)\]|(?:{_SECTIONS})\.(.+)|(.+)(?:\.(?:{_SECTIONS})|:ch1)")


def _holds(wrapped: re.Match[str], key: str) -> bool:
    return name_key(next(filter(None, wrapped.groups()))) == key


def with_names(table: pd.DataFrame, optional: Iterable[str]) -> pd.DataFrame:
    """Give the `optional` columns that the table has exactly these names, whatever their letter case."""
    found = {name: find_columns(list(table.columns), name) for name in optional}
    return table.rename(columns={table.columns[places[0]]: name for name, places in found.items() if places})


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Any table as `read_table` would give it."""

    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.15g}" if isinstance(value, float) else str(value).strip()

    columns = {str(name): [cell(value) for value in column] for name, column in table.items()}
    return pd.DataFrame(columns, table.index, dtype=object)


def to_numbers(series: pd.Series) -> np.ndarray:
    """A text column as floats, with NaN for the usual spellings of a missing value."""
    cells = ["" if pd.isna(cell) else str(cell).strip() for cell in series]
    if example := thousands_point(cells, least=1):
        raise UserError(
            f"Column '{series.name}': the point in '{example}' seems to mark thousands, as the other "
            "numbers are whole and below 1000. Save the numbers without it, or all with their decimals."
        )
    try:
        return np.array(NumberParser()(pa.array(cells, pa.string())))
    except BadCell as error:
        raise UserError(f"Column '{series.name}', entry {error.index + 1}: {error}") from None
