"""Cutting text and spreadsheets into cells, and finding the header among them."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dr_models.data.unpacking import check_expansion, open_bytes
from dr_models.errors import UserError, import_extra

Row = list[str]

MAX_LINE = 2**26  # characters
MAX_TABLE_LINES, MAX_TABLE_CHARACTERS = 5_000_000, 2**29  # of a table that is read whole
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf")
_NOT_AVAILABLE = ("NA", "N/A", "n.a.", "NaN", "null", "None", "#N/A", "#NV", "<NA>", "missing", "ND", "n.d.")
# In a column of numbers, in any letter case.
MISSING = frozenset(
    word.lower() for word in (*_NOT_AVAILABLE, "", "-", "--", "---", ".", "?", "#NUM!", "'--")
)
# In a column of text, where "none", "-" or "ND" may well be a class; then the codes of GDC and TCGA.
NO_TEXT = frozenset(
    {"na", "n/a", "n.a.", "nan", "null", "#n/a", "#nv", "<na>", "'--", "--", "not reported", "not available"}
    | {f"[{code}]" for code in ("not available", "not applicable", "not evaluated", "unknown", "discrepancy")}
    | {"[pending]", "[completed]", "not applicable"}
)
UNKNOWN = MISSING | NO_TEXT | {"unknown"}  # where an id or an outcome is expected
YES = frozenset({"1", "1.0", "true", "t", "yes", "y", "wahr"})
NO = frozenset({"0", "0.0", "false", "f", "no", "n", "falsch"})
_SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \xa0\u202f]*|[.,]\d+|inf|infinity)(e[-+]?\d+)?", re.IGNORECASE)


@contextmanager
def open_text(path: Path, errors: str = "strict", newline: str | None = None) -> Iterator[IO[str]]:
    """Open UTF-8 text, gzipped or not by its extension."""
    try:
        with open_bytes(path) as file:
            yield io.TextIOWrapper(file, "utf-8-sig", errors, newline)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from error
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}). Check it for a quote left open.") from error


def rest_of_line(path: Path, file: IO[str]) -> str:
    if len(line := file.readline(MAX_LINE)) == MAX_LINE:
        raise UserError(f"{path} has a line of over {MAX_LINE:,} characters. Use Parquet or h5ad instead.")
    return line


def limited_lines(path: Path, file: IO[str]) -> Iterator[str]:
    """The lines of a table that is to be held in memory."""
    size = 0
    for number, line in enumerate(iter(partial(rest_of_line, path, file), "")):
        if number == MAX_TABLE_LINES or (size := size + len(line)) > MAX_TABLE_CHARACTERS:
            raise UserError(
                f"{path} has over {MAX_TABLE_LINES:,} lines or {MAX_TABLE_CHARACTERS:,} characters, the "
                "limit for such a table. Remove the rows and columns that are not needed."
            )
        yield line


def split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The cells of each line, without outer spaces; the separator " " means any run of blanks."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def find_separator(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into equally many cells; a comma if there is one column."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]

    def agreement(separator: str) -> int:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
        return _agreement(widths)

    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    scores = {mark: agreement(mark) for mark in present}
    best = max(scores, key=scores.__getitem__, default=",")
    if 2 * scores.get(best, 0) > len(lines):
        return best
    by_blanks = _agreement([len(row) for row in split(lines, " ")])
    return " " if by_blanks > max(scores.get(best, 0), len(lines) / 2) else best


def _agreement(widths: list[int]) -> int:
    counts = Counter(width for width in widths if width > 1)
    # R leaves the header one cell short.
    return max((count + bool(counts[width - 1]) for width, count in counts.items()), default=0)


def filled_width(row: Row) -> int:
    """The number of cells up to the last that holds anything."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def find_header(rows: Sequence[Row]) -> int:
    """The first row that spans the table, below any titles, comments and empty rows."""
    filled = [sum(map(bool, row)) for row in rows]
    body = sorted(n for n, row in zip(filled, rows, strict=True) if n and not row[0].startswith("#"))
    usual = body[len(body) // 2] if body else 0
    for index, row in enumerate(rows):
        if not filled[index] or filled[index] < max(min(usual, 2), 0.6 * usual):
            continue
        following = rows[index + 1] if index + 1 < len(rows) else []
        if row[0].startswith("#") and not (len(row) == len(following) and is_data(following)):
            continue
        if len(row) < len(following) and _starts_table(rows[index + 1 : index + 3]):
            continue  # a title with a comma in it
        # Above a single column of numbers, R and pandas write a header of one name.
        lone_name = usual == 2 and index and filled[index - 1] == 1 and is_data(row)
        return index - 1 if lone_name else index
    return 0


def _starts_table(rows: Sequence[Row]) -> bool:
    """Whether a full row of names has numbers below it."""
    has_numbers = [any(map(is_number, row[1:50])) for row in rows]
    return has_numbers == [False, True] and not any(cell.lower() in MISSING for cell in rows[0][1:])


def lacks_corner(header: Row, body: Sequence[Row]) -> bool:
    """Whether the header has no cell above the ids, which is how R writes row names."""
    return 2 * sum(len(row) == len(header) + 1 for row in body) > len(body) and any(row[-1] for row in body)


def name_key(name: str) -> str:
    """The form in which column names are compared."""
    return re.sub(r"[\s_.#-]", "", name).lower()


def words(name: str) -> list[str]:
    """The words of a column's name, in lower case: total and reads for total_reads or totalReads."""
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def made_unique(names: Iterable[str]) -> list[str]:
    """Number the repeats: a, a.1, a.2."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique


def matching(names: Any, pattern: str) -> np.ndarray:
    """Which names the regular expression is found in; quick for many names."""
    return pc.match_substring_regex(pa.array(np.asarray(names, object), pa.string()), pattern).to_numpy(
        zero_copy_only=False
    )


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_data(row: Row) -> bool:
    """Whether most cells after the first are numbers."""
    cells = [cell for cell in row[1:50] if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, cells)) > len(cells)


def read_rows(path: Path, loose_quotes: bool = False) -> list[Row]:
    """The rows of a small text file, or of a workbook's first sheet, that hold anything.

    With `loose_quotes`, a quote between tabs cannot join cells or lines, as a stray one in a title would.
    """
    if is_workbook(path):
        rows = next(iter(read_sheets(path).values()), [])
    else:
        with open_text(path) as file:
            lines = [unicodedata.normalize("NFC", line) for line in limited_lines(path, file)]
            separator = find_separator(list(islice(filter(str.strip, lines), 200)))
            if loose_quotes and separator == "\t":
                lines = [line.replace('"', "") for line in lines]
            rows = list(split(lines, separator))
        if separator == ";":  # the separator of those who write decimal commas
            rows = [
                [cell.replace(",", ".") if is_number(cell) and "." not in cell else cell for cell in row]
                for row in rows
            ]
    if not (rows := [row for row in rows if any(row)]):
        raise UserError(f"{path} is empty. It needs a header and a row for each entry.")
    return rows


def is_workbook(path: Path) -> bool:
    """Sequencing services often give the extension .xls to plain text."""
    if path.suffix.lower() != ".xls":
        return path.suffix.lower() in _SPREADSHEETS
    with open_bytes(path) as file:
        return file.read(2) in _WORKBOOK_SIGNATURES


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The cells of each sheet that holds anything, as text."""
    calamine = import_extra("python_calamine", "excel")
    try:
        with open_bytes(path) as file:
            if zipfile.is_zipfile(file):
                unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
                check_expansion(path, path.stat().st_size, unpacked)
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error
    return {name: [[_as_text(cell) for cell in row] for row in rows] for name, rows in sheets.items() if rows}


def _as_text(cell: object) -> str:
    # A workbook holds the id 7157 as 7157.0.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
