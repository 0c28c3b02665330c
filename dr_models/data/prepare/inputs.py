"""What `prepare` is told to read: files, manifests, a gene list and a table of samples."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data import text
from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.genes import gene_keys
from dr_models.data.tables import SampleRows, read_table, with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_LIST_HEADERS = {"gene", "genes", "geneid", "genename", "genesymbol", "symbol", "id", "x"}
_LARGEST_MANIFEST_WORKBOOK = 2**20  # bytes; larger ones are not read just to look


@dataclass(frozen=True)
class Input:
    path: Path
    study: str = ""  # overrides the file's own study ids
    probes: Path | None = None
    orientation: str | None = None
    scale: str = "auto"
    name: str = ""  # the study of samples that have no other


def list_inputs(paths: Sequence[Path], defaults: Input) -> list[Input]:
    """An Input for each file and each row of a manifest; a missing file stops the run before any work."""
    inputs: list[Input] = []
    for path in paths:
        text.require_file(path)
        if _is_manifest(path):
            inputs += _read_manifest(path, defaults)
        elif not path.name.endswith(SAMPLES_SUFFIX):  # a shell pattern catches these too
            inputs.append(replace(defaults, path=path))
    if not inputs:
        raise UserError("There is nothing to read. Name expression files, or a manifest that lists them.")
    # a/counts.tsv and b/counts.tsv are two studies.
    files = {(item.path.absolute().parent, study_id(item.path)) for item in inputs}
    n_folders = Counter(name for _, name in files)
    return [replace(item, name=_name(item.path, n_folders[study_id(item.path)] > 1)) for item in inputs]


def _name(path: Path, with_folder: bool) -> str:
    name = study_id(path)
    if name.endswith("_series_matrix"):
        return name.removesuffix("_series_matrix").partition("-GPL")[0]
    return f"{path.absolute().parent.name}-{name}" if with_folder else name


def _is_manifest(path: Path) -> bool:
    """Whether a table has a column `path` in its first rows."""
    suffix = path.suffix.lower()
    if suffix not in (".tsv", ".csv", ".txt", *text.SPREADSHEETS):
        return False
    if suffix in text.SPREADSHEETS:
        rows = text.read_rows(path)[:20] if path.stat().st_size < _LARGEST_MANIFEST_WORKBOOK else []
    else:
        with text.open_text(path, errors="replace") as file:
            lines = file.read(2000).splitlines()
            rows = list(text.split(lines, text.find_separator(lines)))
    return any(len(row) < 50 and "path" in map(text.name_key, row) for row in rows)


def _read_manifest(path: Path, defaults: Input) -> Iterator[Input]:
    table = with_names(read_table(path, ["path"]), ["study", "probes", "orientation", "scale"])
    for row in table.to_dict("records"):
        yield Input(
            _listed_file(path, row["path"]),
            row.get("study", ""),
            _listed_file(path, row["probes"]) if row.get("probes") else defaults.probes,
            row.get("orientation", "").lower() or defaults.orientation,
            row.get("scale", "").lower() or defaults.scale,
        )


def _listed_file(manifest: Path, cell: str) -> Path:
    for path in (manifest.parent / Path(cell).expanduser(), Path(cell)):
        if path.is_file():
            return path
    raise UserError(f"{manifest} lists '{cell}', which is no file. Give paths from the manifest's folder.")


def read_gene_list(path: Path) -> list[str]:
    """The genes in a file's first column, once each."""
    rows = [row for row in text.read_rows(path) if not row[0].startswith("#")]
    has_row_numbers = len(rows) > 1 and len(rows[1]) > 1 and not rows[0][0]
    names = [row[has_row_numbers] for row in rows if len(row) > has_row_numbers]
    if names and text.name_key(names[0]) in _LIST_HEADERS:
        del names[0]
    if not any(names):
        raise UserError(f"{path} lists no genes. Put one on each line.")
    genes = pd.Series(names, index=gene_keys(names), dtype=object)
    return genes[~genes.index.duplicated() & (genes != "")].tolist()


class SampleTable:
    """The table given with --samples: which samples to keep, and their study, patient and annotations."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = with_names(read_table(path, ["sample"]), ["study", "patient", "keep"])
        self._rows = SampleRows(table["sample"], table, path)
        self._ids = table["sample"].to_numpy(object)
        self._seen = np.zeros(len(table), bool)
        answers = table["keep"].str.lower() if "keep" in table else pd.Series("yes", table.index)
        if len(unclear := answers[~answers.isin(text.YES | text.NO)]):
            raise UserError(
                f"{path}: keep is '{unclear.iloc[0]}' for {self._ids[unclear.index[0]]}. Use yes or no."
            )
        self._keep = answers.isin(text.YES).to_numpy()
        self._columns = table.drop(columns=["sample", "keep"], errors="ignore")

    def select(self, samples: pd.Index) -> tuple[np.ndarray, pd.DataFrame]:
        """Which of `samples` to keep, and the table's columns for those."""
        rows = self._rows.find(samples)
        self._seen[rows[rows >= 0]] = True
        keep = (rows >= 0) & self._keep[rows] if len(self._keep) else rows >= 0
        return keep, self._columns.iloc[rows[keep]]

    def check_used(self, example_ids: Sequence[str]) -> None:
        """Stop if no listed sample was met, and tell of those that were not."""
        if not (self._seen & self._keep).any():
            raise UserError(
                f"{self.path} keeps none of the samples. Its ids look like {examples(self._ids)}, those of "
                f"the inputs like {examples(example_ids)}. Check its columns sample and keep."
            )
        if len(absent := self._ids[self._keep & ~self._seen]):
            log.warning(
                "%s lists %d samples that no input has (%s).", self.path, len(absent), examples(absent)
            )
