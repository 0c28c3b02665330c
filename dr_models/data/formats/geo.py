"""GEO series matrices and GEO DataSet SOFT files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from dr_models.data import text
from dr_models.data.formats.delimited import read_delimited
from dr_models.data.formats.grid import GENES_IN_ROWS, Grid, Hints
from dr_models.data.formats.matrix import Matrix
from dr_models.errors import UserError

_FIELDS = ("title", "source_name_ch1", "organism_ch1", "platform_id")


def read_series_matrix(path: Path) -> Matrix:
    metadata, grid = _read_sections(path, "series_matrix")
    if not len(grid.values):
        raise UserError(
            f"{path} describes its samples but holds no values, as is usual for sequencing studies. "
            "Give the series' accession instead, to get NCBI's counts. Others are in the supplementary files "
            "on its GEO page, and in ARCHS4 and refine.bio."
        )
    matrix = grid.oriented(Hints(GENES_IN_ROWS))
    fields, notes = _sample_lines(metadata, list(matrix.samples))
    matrix.annotations = _by_sample(notes, matrix)
    matrix.is_array = "SRA" not in fields.get("type", [])
    if set(fields.get("channel_count", [])) == {"2"}:
        matrix.scale = "ratios"
    return matrix


def describe_series(path: Path) -> tuple[pd.DataFrame, bool]:
    """A series matrix's annotations by sample, and whether it has values, which are not read."""
    with open_geo(path) as file:
        lines = text.limited_lines(path, file)
        metadata = _above_table(path, lines, "series_matrix")
        has_values = len([line for line in islice(lines, 2) if line.strip() and line[0] != "!"]) == 2
    return pd.DataFrame(_sample_lines(metadata, [])[1]).fillna(""), has_values


def _sample_lines(
    metadata: list[str], samples: list[str]
) -> tuple[dict[str, list[str]], dict[str, dict[str, str]]]:
    """Each field's cells, and each annotation by sample."""
    lines = [line for line in metadata if "!Sample_" in line[:9]]
    rows = list(text.split(lines, text.find_separator(lines[:5])))
    fields = {row[0].removeprefix("!Sample_"): row[1:] for row in rows}
    notes: dict[str, dict[str, str]] = {}
    for name, *cells in rows:
        for sample, cell in zip(fields.get("geo_accession", samples), cells, strict=False):
            if cell and (pair := _annotation(name.removeprefix("!Sample_"), cell)):
                known = notes.setdefault(pair[0], {})
                known[sample] = f"{known[sample]}; {pair[1]}" if sample in known else pair[1]
    return fields, notes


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


def _above_table(path: Path, lines: Iterator[str], kind: str) -> list[str]:
    above = takewhile(lambda line: f"!{kind}_table_begin" not in line[:40], lines)
    return [_checked(path, line).replace("\r", "") for line in above]


def _read_sections(path: Path, kind: str) -> tuple[list[str], Grid]:
    """The lines above the table, and the table."""
    begin, end = f"!{kind}_table_begin", f"!{kind}_table_end"
    with open_geo(path) as file:
        metadata = _above_table(path, text.limited_lines(path, file), kind)
        grid = read_delimited(path, file)
    if end not in grid.remarks:
        raise UserError(
            f"{path} has no whole table between {begin} and {end}. Download the series matrix or DataSet "
            "file again; a platform file goes after --probes."
        )
    return metadata, grid
