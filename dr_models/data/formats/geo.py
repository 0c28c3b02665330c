"""GEO series matrices and GEO DataSet SOFT files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import takewhile
from pathlib import Path
from typing import IO

import numpy as np

from dr_models.data import text
from dr_models.data.formats.delimited import read_delimited
from dr_models.data.formats.grid import GENES_IN_ROWS, Grid, Hints
from dr_models.data.formats.matrix import Matrix
from dr_models.errors import UserError

_FIELDS = ("title", "source_name_ch1", "organism_ch1", "platform_id")


def read_series_matrix(path: Path) -> Matrix:
    metadata, grid = _read_sections(path, "series_matrix")
    lines = [line for line in metadata if "!Sample_" in line[:9]]
    rows = list(text.split(lines, text.find_separator(lines[:5])))
    if not len(grid.values):
        raise UserError(
            f"{path} describes its samples but holds no values, as is usual for sequencing studies. "
            "They keep their counts in the supplementary files on the series' GEO page, and ARCHS4 and "
            "refine.bio have many too. Read one of those."
        )
    matrix = grid.oriented(Hints(GENES_IN_ROWS))
    fields = {row[0].removeprefix("!Sample_"): row[1:] for row in rows}
    accessions = fields.get("geo_accession", list(matrix.samples))
    notes: dict[str, dict[str, str]] = {}
    for name, *cells in rows:
        for sample, cell in zip(accessions, cells, strict=False):
            if cell and (pair := _annotation(name.removeprefix("!Sample_"), cell)):
                known = notes.setdefault(pair[0], {})
                known[sample] = f"{known[sample]}; {pair[1]}" if sample in known else pair[1]
    matrix.annotations = _by_sample(notes, matrix)
    matrix.is_array = "SRA" not in fields.get("type", [])
    if set(fields.get("channel_count", [])) == {"2"}:
        matrix.scale = "ratios"
    return matrix


def _annotation(field: str, cell: str) -> tuple[str, str] | None:
    """Characteristics go by their own keys, since one line may hold a different one for each sample."""
    if field.startswith("characteristics"):
        key, colon, value = cell.partition(":")
        channel = " (ch2)" if field.endswith("ch2") else ""
        if key.strip() in ("sample", "study"):  # not the ids that these names stand for elsewhere
            key = f"{key.strip()} (submitter's)"
        return (key.strip() + channel, value.strip()) if colon else (f"characteristics{channel}", cell)
    return (field.removesuffix("_ch1"), cell) if field in _FIELDS else None


def read_dataset_soft(path: Path) -> Matrix:
    metadata, grid = _read_sections(path, "dataset")
    # The "full" files add columns about the genes, some of them numbers.
    is_sample = np.char.startswith(grid.columns, "GSM")
    grid.columns, grid.values = np.array(grid.columns)[is_sample].tolist(), grid.values[:, is_sample]
    matrix = grid.oriented(Hints(GENES_IN_ROWS))
    notes: dict[str, dict[str, str]] = {}
    for section in "".join(metadata).split("^SUBSET")[1:]:
        subset = dict(_pairs(section))
        members = subset.get("!subset_sample_id", "").split(",")
        description = subset.get("!subset_description", "")
        notes.setdefault(subset.get("!subset_type", "subset"), {}).update(dict.fromkeys(members, description))
    matrix.annotations = _by_sample(notes, matrix)
    matrix.is_array = True
    if dict(_pairs("".join(metadata))).get("!dataset_channel_count") == "2":
        matrix.scale = "ratios"
    return matrix


def _pairs(section: str) -> Iterator[tuple[str, str]]:
    for line in section.splitlines():
        key, _, value = line.partition("=")
        yield key.strip(), value.strip()


def _by_sample(notes: dict[str, dict[str, str]], matrix: Matrix) -> dict[str, np.ndarray]:
    return {
        key: np.array([of.get(sample, "") for sample in matrix.samples], object) for key, of in notes.items()
    }


def open_geo(path: Path) -> AbstractContextManager[IO[str]]:
    """Submitters' text comes in any encoding, and with carriage returns that end no row."""
    return text.open_text(path, errors="replace", newline="\n")


def _checked(path: Path, line: str) -> str:
    if line.startswith(("^SAMPLE", "!platform_table_begin")):
        raise UserError(
            f"{path} is a GEO SOFT family, sample or platform file, which is not read as expression. Give "
            "the series matrix (GSE..._series_matrix.txt.gz); a family or platform file can serve as its "
            "--probes."
        )
    return line


def _read_sections(path: Path, kind: str) -> tuple[list[str], Grid]:
    """The lines above the table, and the table."""
    begin, end = f"!{kind}_table_begin", f"!{kind}_table_end"
    with open_geo(path) as file:
        lines = takewhile(lambda line: begin not in line[:40], text.limited_lines(path, file))
        metadata = [_checked(path, line).replace("\r", "") for line in lines]
        grid = read_delimited(path, file)
    if end not in grid.remarks:
        raise UserError(
            f"{path} has no whole table between {begin} and {end}. Download the series matrix or DataSet "
            "file again; a platform file goes after --probes."
        )
    return metadata, grid
