"""Tables of text, and worksheets.

A block of lines becomes one flat Arrow array of cells, which is parsed in one call. That is fast for
tall and wide tables alike, as nothing is done per column.
"""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, compress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dr_models.data import hgnc, text
from dr_models.data.formats import quantifiers
from dr_models.data.formats.columns import is_annotation, is_gene_id, is_trait
from dr_models.data.formats.grid import Grid
from dr_models.data.formats.matrix import stack
from dr_models.data.numbers import BadCell, NumberParser, thousands_point
from dr_models.data.text import Row
from dr_models.errors import UserError

log = logging.getLogger(__name__)

MAX_PREAMBLE = 100_000  # lines of comments and blanks
_BLOCK = 2**20  # characters: small enough to stay in the processor's cache
_HEAD_ROWS = 100


def read_delimited(path: Path, file: IO[str], first_lines: Sequence[str] = (), n_text: int = 0) -> Grid:
    """Read the table in the rest of `file`, after any `first_lines` that were already taken from it.

    The first `n_text` columns are text whatever they hold.
    """
    lines = _head(path, file, list(first_lines))
    separator = text.find_separator(lines)
    rows = [next(text.split([line], separator), []) for line in lines]
    table, start = _lay_out(path, rows, decimal_comma=separator == ";")
    table.is_text[:n_text] = True
    blocks = chain(["".join(lines[start:])], _blocks(path, file))
    cells = (table.cut(block, separator) for block in blocks)
    return table.read(_ahead(cells) if pa.cpu_count() > 1 else cells)


def read_first_rows(path: Path) -> Grid:
    """The start of a table of text."""
    with text.open_text(path) as file:
        return read_delimited(path, io.StringIO("".join(_head(path, file, []))))


def read_workbook(path: Path) -> Grid:
    """Read the first sheet that holds a table of numbers."""
    sheets = text.read_sheets(path)
    tables = (name for name, rows in sheets.items() if any(len(r) > 1 and text.is_data(r) for r in rows))
    if (name := next(tables, None)) is None:
        raise UserError(f"{path}: no sheet holds a table of numbers with ids in its first column.")
    if len(sheets) > 1:
        log.info("%s: reading the sheet '%s', the first of %d with numbers.", path, name, len(sheets))
    rows = [row for row in sheets[name] if any(row)]
    table, start = _lay_out(path, rows[:_HEAD_ROWS])
    return table.read([table.flatten(rows[start:])])


def _lay_out(path: Path, rows: list[Row], decimal_comma: bool = False) -> tuple["_Table", int]:
    """The table that these first rows begin, and the row at which its values start."""
    at = text.find_header(rows)
    header, start = rows[at] if rows else [], at + 1
    if names := quantifiers.missing_header(rows[at:]):
        header, start = names, at
    # Below the samples' ids may come their groups, or what each column measures.
    subheaders = []
    while _is_subheader(header, rows[start : start + 10]):
        subheaders.append(rows[start])
        start += 1
    return _Table(path, header, rows[start:], decimal_comma, subheaders), start


def _is_subheader(header: Row, rows: list[Row]) -> bool:
    if len(rows) < 2 or len(rows[0]) < len(header) or rows[0] == header or not any(map(text.is_data, rows)):
        return False
    if is_gene_id(rows[0][0]) or (not any(map(text.is_number, rows[0][1:])) and hgnc.is_symbol(rows[0][0])):
        return False
    cells = rows[0][1 : text.filled_width(header) + 1]
    last = cells[max(text.filled_width(header) - 2, 0) :]  # not just text about the first gene
    return not any(map(text.is_number, cells)) and any(cell.lower() not in text.MISSING for cell in last)


def _head(path: Path, file: IO[str], lines: list[str]) -> list[str]:
    """Enough lines to see the table's layout, however many comments come first."""
    n_rows = size = 0
    while n_rows < (_HEAD_ROWS if size < _BLOCK // 8 else 8) and (line := text.rest_of_line(path, file)):
        lines.append(line)
        n_rows += not line.startswith("#") and bool(line.strip(",; \t\r\n"))
        size += len(line)
        if len(lines) - n_rows > MAX_PREAMBLE:
            raise UserError(f"{path} starts with over {MAX_PREAMBLE:,} blank lines or comments. Remove them.")
    return lines


def _blocks(path: Path, file: IO[str]) -> Iterator[str]:
    # Until it has freed a large array, glibc gives each block's memory back, and reading takes twice as long.
    np.empty(16 * _BLOCK, np.uint8)
    while block := file.read(_BLOCK):
        yield block + text.rest_of_line(path, file)


def _ahead(blocks: Iterator[pa.Array]) -> Iterator[pa.Array]:
    """Cut the next block on a second thread while this one is parsed."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


class _Table:
    """The columns of a table, as its header and first rows show them."""

    def __init__(
        self, path: Path, header: Row, rows: list[Row], decimal_comma: bool, subheaders: list[Row]
    ) -> None:
        self._path = path
        self._subheaders = subheaders
        self._header = header
        self._remarks: set[str] = set()
        rows = [row for row in rows if not self._is_aside(row)]
        one_short = text.lacks_corner(header, rows)
        self._names = ["", *header] if one_short else list(header)
        self.is_text = np.array([_holds_text(at, name, rows) for at, name in enumerate(self._names)], bool)
        self.is_text[:1] |= self._starts_with_ids(rows)
        self._parse = NumberParser(decimal_comma)
        if not one_short and _is_first_row_of_values(header):
            raise UserError(f"{path} starts with values ({', '.join(header[:3])}). Add a header row of ids.")
        if example := thousands_point([cell for row in rows[:40] for cell in row[1:10]], least=5):
            raise UserError(
                f"{path}: the point in '{example}' seems to mark thousands. Save numbers without it."
            )

    def _starts_with_ids(self, rows: list[Row]) -> bool:
        """Ids may be whole numbers, unless they are counts and a later column is named as the ids."""
        if not rows or not self._names[0]:
            return True
        cells = [row[0] for row in rows if row[0].lower() not in text.MISSING]
        if not all(map(text.is_number, cells)):
            return True
        if not all(map(str.isdigit, cells)):
            return False
        first, *later = map(
            text.name_key, self._names[:1] + list(compress(self._names[1:], self.is_text[1:]))
        )
        return first in ("x", "unnamed:0") or not {"gene", "geneid", "sample"}.intersection(later)

    def read(self, blocks: Iterable[pa.Array]) -> Grid:
        notes: list[np.ndarray] = [np.empty((0, self.is_text.sum()), object)]

        def numbers() -> Iterator[np.ndarray]:
            for cells in filter(len, blocks):
                words, values = self._divide(cells)
                notes.append(words)
                yield values

        columns = [name for name, is_text in zip(self._names, self.is_text, strict=True) if not is_text]
        values = stack(numbers(), len(columns))
        names = text.made_unique(np.array(self._names, object)[self.is_text])
        words = dict(zip(names, np.concatenate(notes).T, strict=True))
        padding = [""] * len(self._names)
        subheaders = {row[0]: list(compress(row + padding, ~self.is_text)) for row in self._subheaders}
        return Grid(self._path, columns, values, words, self._remarks, subheaders)

    def cut(self, block: str, separator: str) -> pa.Array:
        """The cells of whole lines, row after row."""
        cells = None if separator == " " else _cut_regular(block, separator, len(self._names))
        return self.flatten(text.split(io.StringIO(block), separator)) if cells is None else cells

    def flatten(self, rows: Iterable[Row]) -> pa.Array:
        width = len(self._names)
        needed = text.filled_width(self._names)
        cells: list[str] = []
        for row in rows:
            if self._is_aside(row):
                self._remarks.update(row[:1])
                continue
            if len(row) < needed or text.filled_width(row) > width:
                raise UserError(
                    f"{self._path}: the row '{row[0][:60]}' has {len(row)} cells where {width} are expected. "
                    "The file may be cut short, or hold text with a separator in it that needs quotes."
                )
            cells += row[:width] + [""] * (width - len(row))
        return pa.array(cells, pa.string())

    def _is_aside(self, row: Row) -> bool:
        """An empty row, a remark, or the header once more."""
        if not row or row == self._header or (row[0].startswith(("#", "!")) and not text.is_data(row)):
            return True
        return not any(row[1:]) and (len(row) == 1 or not row[0] or " " in row[0])

    def _divide(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """A block's text columns and its numbers."""
        width = len(self._names)
        n_rows = len(cells) // width
        places = np.arange(n_rows)[:, None] * width + np.flatnonzero(self.is_text)
        words = cells.take(places.ravel()).to_numpy(zero_copy_only=False).reshape(places.shape)
        # Marking the text as null spares a copy of all the other cells.
        valid = np.packbits(np.tile(~self.is_text, n_rows), bitorder="little")
        numeric = pa.Array.from_buffers(pa.string(), len(cells), [pa.py_buffer(valid), *cells.buffers()[1:]])
        try:
            values = self._parse(numeric).reshape(n_rows, width)
        except BadCell as error:
            row, column = divmod(error.index, width)
            where = f"row '{cells[row * width]}', column '{self._names[column]}'"
            raise UserError(f"{self._path}, {where}: {error}") from None
        n_text = places.shape[1]
        return words, values[:, n_text:] if self.is_text[:n_text].all() else values[:, ~self.is_text]


def _cut_regular(block: str, separator: str, width: int) -> pa.Array | None:
    """The cells, if each line is a row of `width` of them; None leaves odd blocks to the csv module."""
    data = (block if block.endswith("\n") else block + "\n").encode()
    codes = np.frombuffer(data, np.uint8)
    newlines = codes == ord("\n")
    ends = np.flatnonzero(newlines | (codes == ord(separator)))
    if b'"' in data:
        if b'""' in data:
            return None
        ends = ends[~np.logical_xor.accumulate(codes == ord('"'))[ends]]
    if (
        width < 2
        or len(ends) != width * np.count_nonzero(newlines)
        or not newlines[ends[width - 1 :: width]].all()
    ):
        return None
    offsets = np.zeros(len(ends) + 1, np.int32)
    np.add(ends, 1, out=offsets[1:], casting="unsafe")
    cells = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
    cells = pc.ascii_trim(cells, f'{separator}\r\n "')
    starts = np.arange(0, len(cells), width)
    has_remark = pc.any(pc.match_substring_regex(cells.take(starts), "^[#!]")).as_py()
    # Empty rows and notes have no second cell; most rows that lack it only miss a value.
    doubtful = starts[pc.binary_length(cells.take(starts + 1)).to_numpy() == 0]
    has_note = any(not first or " " in first for first in cells.take(doubtful).to_pylist())
    return None if has_note or has_remark else cells


def _holds_text(at: int, name: str, rows: list[Row]) -> bool:
    cells = (row[at] for row in rows if at < len(row) and row[at].lower() not in text.MISSING)
    if is_annotation(name):
        return True
    if is_trait(name):
        return not all(map(text.is_number, cells))
    first = next(cells, None)
    if first is None:
        return not name
    return not text.is_number(first) and not any(map(text.is_number, cells))


def _is_first_row_of_values(header: Row) -> bool:
    if len(header) < 2 or not all(map(text.is_number, header[1:])):
        return False
    has_decimals = any(len(cell.partition(".")[2]) > 2 for cell in header[1:])
    is_gene = is_gene_id(header[0]) or (not is_annotation(header[0]) and hgnc.is_symbol(header[0]))
    return is_gene or has_decimals or "0" in header[2:]
