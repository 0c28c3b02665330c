"""What `prepare` is told to read: files, manifests, a gene list and a table of samples."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.data import text
from dr_models.data.accessions import series_accession
from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.formats.memory import is_anndata
from dr_models.data.formats.sample_files import common_folder, holds_one_sample
from dr_models.data.genes import gene_keys
from dr_models.data.matching import SampleRows, merged_rows
from dr_models.data.options import StudyOptions
from dr_models.data.sources import Source, as_paths
from dr_models.data.study import Study
from dr_models.data.tables import as_text, read_table, with_names
from dr_models.data.unpacking import require_file
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

UNNAMED = "study"  # data in memory, which get a number
_LIST_HEADERS = {"gene", "genes", "geneid", "genename", "genesymbol", "symbol", "id", "x"}
_LARGEST_MANIFEST_WORKBOOK = 2**20  # bytes; larger ones are not read just to look


@dataclass(frozen=True)
class Input:
    source: Source
    options: StudyOptions
    study: str = ""  # overrides the source's own study ids
    name: str = ""  # the study of samples that have no other

    @property
    def paths(self) -> list[Path]:
        return [
            path
            for path in (self.source if type(self.source) is list else [self.source])
            if isinstance(path, Path)
        ]


def list_inputs(sources: Any, options: StudyOptions) -> list[Input]:
    """An Input for each study, named or in a manifest; a missing file stops the run before any work."""
    if isinstance(sources, Mapping):
        return [Input(_as_source(source), options, str(name)) for name, source in sources.items()]
    is_one = isinstance(sources, str | PathLike | pd.DataFrame | Study) or is_anndata(sources)
    inputs: list[Input] = []
    for path in map(_as_source, [sources] if is_one else sources):
        if not isinstance(path, Path):
            inputs.append(Input(path, options, name=UNNAMED))
            continue
        if not path.is_dir() and not series_accession(path):
            require_file(path)
        if path.is_file() and _is_manifest(path):
            inputs += _read_manifest(path, options)
        elif (
            not path.name.endswith(SAMPLES_SUFFIX) and path not in options.files
        ):  # as a shell pattern catches
            inputs.append(Input(path, options))
    if not inputs:
        raise UserError("There is nothing to read. Name expression files, or a manifest that lists them.")
    inputs = _with_samples_joined(inputs)
    # a/counts.tsv and b/counts.tsv are two studies.
    places = {at: _place(item) for at, item in enumerate(inputs) if not item.name}
    n_folders = Counter(
        name for _, name in {(path.absolute().parent, study_id(path)) for path in places.values()}
    )
    for at, path in places.items():
        inputs[at] = replace(inputs[at], name=_name(path, n_folders[study_id(path)] > 1))
    return inputs


def _as_source(source: Source) -> Source:
    if isinstance(source, list | tuple):
        return as_paths(source)
    return Path(source).expanduser() if isinstance(source, str | PathLike) else source


def _place(item: Input) -> Path:
    return item.source if isinstance(item.source, Path) else common_folder(item.paths)


def _with_samples_joined(inputs: list[Input]) -> list[Input]:
    """Files of one sample each are one study, unless a manifest gives them different studies or options."""
    groups: dict[object, list[Input]] = {}
    for number, item in enumerate(inputs):
        is_sample = (
            isinstance(item.source, Path)
            and not series_accession(item.source)
            and _is_one_sample(item.source)
        )
        key = (item.study, item.options.probes, item.options.scale) if is_sample else number
        groups.setdefault(key, []).append(item)
    return [
        group[0] if len(group) == 1 else replace(group[0], source=[item.source for item in group])
        for group in groups.values()
    ]


def _is_one_sample(path: Path) -> bool:
    """Salmon and kallisto write a folder for each sample."""
    if path.is_dir():
        return any(
            (path / f"{name}{gz}").is_file() for name in ("quant.sf", "abundance.tsv") for gz in ("", ".gz")
        )
    return holds_one_sample(path)


def _name(path: Path, with_folder: bool) -> str:
    if series := series_accession(path):
        return series.partition("-")[0]
    name = study_id(path)
    if name.endswith("_series_matrix"):
        return name.removesuffix("_series_matrix").partition("-GPL")[0]
    return f"{path.absolute().parent.name}-{name}" if with_folder else name


def _is_manifest(path: Path) -> bool:
    """Whether a table has a column `path` in its first rows."""
    if text.is_workbook(path):
        rows = text.read_rows(path)[:20] if path.stat().st_size < _LARGEST_MANIFEST_WORKBOOK else []
    elif path.suffix.lower() not in (".tsv", ".csv", ".txt"):
        return False
    else:
        with text.open_text(path, errors="replace") as file:
            lines = file.read(2000).splitlines()
            rows = list(text.split(lines, text.find_separator(lines)))
    return any(len(row) < 50 and "path" in map(text.name_key, row) for row in rows)


def _read_manifest(path: Path, defaults: StudyOptions) -> Iterator[Input]:
    table = with_names(read_table(path, ["path"]), ["study", "probes", "orientation", "scale"])
    for row in table.to_dict("records"):
        options = replace(
            defaults,
            probes=_listed_file(path, row["probes"]) if row.get("probes") else defaults.probes,
            orientation=row.get("orientation", "").lower() or defaults.orientation,
            scale=row.get("scale", "").lower() or defaults.scale,
        )
        yield Input(_listed_file(path, row["path"]), options, row.get("study", ""))


def _listed_file(manifest: Path, cell: str) -> Path:
    for path in (manifest.parent / Path(cell).expanduser(), Path(cell)):
        if cell and (path.exists() or series_accession(path)):
            return path
    raise UserError(f"{manifest} lists '{cell}', which is no file. Give paths from the manifest's folder.")


def read_gene_list(path: str | PathLike[str] | Sequence[str]) -> list[str]:
    """The genes of a list, or in a file's first column, once each."""
    is_file = isinstance(path, str | PathLike)
    rows = text.read_rows(as_paths(path)[0]) if is_file else [[str(gene)] for gene in path]  # type: ignore[union-attr]
    rows = [row for row in rows if not row[0].startswith("#")]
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

    def __init__(self, source: str | PathLike[str] | pd.DataFrame) -> None:
        if isinstance(source, pd.DataFrame):
            table = as_text(source if "sample" in source else source.rename_axis("sample").reset_index())
            self.path = path = Path("samples")
        else:
            self.path = path = Path(source).expanduser()
            table = read_table(path, ["sample"])
        table = with_names(table.reset_index(drop=True), ["study", "patient", "keep"])
        self._rows = SampleRows(table["sample"])
        self._ids = table["sample"].to_numpy(object)
        self._seen = np.zeros(len(table), bool)
        answers = table["keep"].str.lower() if "keep" in table else pd.Series("yes", table.index)
        if len(unclear := answers[~answers.isin(text.YES | text.NO)]):
            raise UserError(
                f"{path}: keep is '{unclear.iloc[0]}' for {self._ids[unclear.index[0]]}. Use yes or no."
            )
        self._keep = answers.isin(text.YES).to_numpy()
        self._columns = table.drop(columns="sample").assign(keep=np.where(self._keep, "yes", "no"))

    def select(self, samples: pd.Index) -> tuple[np.ndarray, pd.DataFrame]:
        """Which of `samples` to keep, and the table's columns for those."""
        found = self._rows.find(samples)
        listed = np.array([bool(rows) for rows in found], bool)
        found = list(filter(None, found))
        self._seen[[row for rows in found for row in rows]] = True
        given = merged_rows(self._columns, found, samples[listed], self.path, None)
        kept = (given.pop("keep") == "yes").to_numpy()
        listed[listed] = kept
        return listed, given[kept]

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
