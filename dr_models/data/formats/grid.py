"""A plain table of numbers and text: which column holds the ids, and which way round it lies."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data import hgnc
from dr_models.data.formats import columns as kinds
from dr_models.data.formats import quantifiers
from dr_models.data.formats.features import find_annotations
from dr_models.data.formats.matrix import Matrix
from dr_models.data.genes import gene_keys
from dr_models.data.patients import is_patient_column
from dr_models.data.text import made_unique, name_key
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

SAMPLES_IN_ROWS, GENES_IN_ROWS = "samples-in-rows", "genes-in-rows"

_SAMPLE_ID = re.compile(
    r"GSM\d+.*|[SED]R[RXS]\d+.*|(TCGA|GTEX)[-.].+|.+\.CEL(\.gz)?|[ACGT]{12,}.*"
    r"|(sample|patient|subject|donor|cell|control|ctrl|tumou?r|normal)[-_ .]?\d+|s[-_]?\d+",
    re.IGNORECASE,
)
_TOTALS = {"total", "totals", "mean", "average"}


@dataclass(frozen=True)
class Hints:
    """What the caller knows about a table."""

    orientation: str | None = None
    genes: Collection[str] = ()  # as `gene_keys` gives them
    annotations: Collection[str] = ()  # columns that describe the samples, such as the outcome
    usual_orientation: str | None = None  # for a table that does not settle it


@dataclass
class Grid:
    path: Path
    columns: list[str]  # the names of the columns of numbers
    values: np.ndarray
    text: dict[str, np.ndarray]  # the other columns
    remarks: Collection[str] = ()  # the first cells of the rows that were passed over
    subheaders: dict[str, list[str]] = field(default_factory=dict)  # rows of text below the header

    def oriented(self, hints: Hints) -> Matrix:
        """Take the rows as samples or as genes."""
        if not self.values.size:
            raise UserError(
                f"{self.path} holds no table of numbers. It needs a header row, a column of ids and values."
            )
        notes = {name: cells for name, cells in self.text.items() if any(cells)}
        name = _id_column(notes)
        ids = np.arange(1, len(self.values) + 1).astype(str) if name is None else notes.pop(name)
        rows, columns = pd.Index(ids, dtype=object), pd.Index(self.columns, dtype=object)
        is_numbered = SAMPLES_IN_ROWS in (hints.orientation, hints.usual_orientation)
        if name is None and not is_numbered and _gene_likeness(columns, hints) <= 0:
            raise UserError(
                f"{self.path} has no column of ids. Add one, or pass --orientation {SAMPLES_IN_ROWS} to have "
                "the samples numbered."
            )
        if totals := [name for name in ids[-5:] if name.lower() in _TOTALS]:
            raise UserError(f"{self.path}: the row '{totals[0]}' is neither gene nor sample. Delete it.")
        is_statistic = kinds.find_statistics(self.columns, self.values)
        if quantifiers.is_one_sample(columns[~is_statistic][:30].tolist()):
            return self._as_one_sample(rows, np.flatnonzero(~is_statistic), notes)
        if (hints.orientation or self._orientation(rows, columns, hints)) == SAMPLES_IN_ROWS:
            if self.subheaders:
                log.warning(
                    "%s: left out rows that hold no number: %s.", self.path, examples(self.subheaders)
                )
            return self._with_annotations_apart(rows, columns, self.values, hints, annotations=notes)
        return self._with_genes_in_rows(rows, is_statistic, notes, hints)

    def _as_one_sample(self, genes: pd.Index, measures: np.ndarray, notes: dict[str, np.ndarray]) -> Matrix:
        is_gene = ~quantifiers.summary_rows(genes)
        names = [self.columns[at] for at in measures]
        best, scale = quantifiers.best_column(names, self.values[is_gene][:, measures])
        values = self.values[None, :, measures[best]]
        if names[best] == "value" and not is_gene.all():
            scale = "counts"  # HTSeq's, which have no header
        log.debug("%s: one sample, from the column '%s'.", self.path, names[best])
        sample = pd.Index([quantifiers.sample_name(self.path)], dtype=object)
        return Matrix(sample, genes, values.__getitem__, aliases=notes, scale=scale)

    def _with_genes_in_rows(
        self, genes: pd.Index, is_statistic: np.ndarray, notes: dict[str, np.ndarray], hints: Hints
    ) -> Matrix:
        if is_statistic.all():
            raise UserError(
                f"{self.path} holds test results ({examples(self.columns)}) and no samples. Give the counts "
                "or expression values that were tested."
            )
        subheaders, names, scale = dict(self.subheaders), self.columns, "auto"
        for heading, cells in self.subheaders.items():
            if quantifiers.is_one_sample(measures := list(dict.fromkeys(cells))):  # as Firehose writes them
                best, scale = quantifiers.best_column(measures, self.values[:0, : len(measures)])
                is_statistic = is_statistic | (np.array(subheaders.pop(heading)) != measures[best])
        usable = np.flatnonzero(~is_statistic)
        chosen, samples = quantifiers.one_measure([names[at] for at in usable])
        kept = usable[chosen]
        if unused := [*notes, *np.delete(names, kept)]:
            log.info("%s: columns that are not samples: %s.", self.path, examples(unused))
        values = self.values if len(kept) == len(names) else self.values[:, kept]
        described = {heading: np.array(cells, object)[kept] for heading, cells in subheaders.items()}
        samples_index = pd.Index(samples, dtype=object)
        matrix = self._with_annotations_apart(samples_index, genes, values.T, hints, described, notes)
        matrix.scale = scale
        return matrix

    def _with_annotations_apart(
        self,
        samples: pd.Index,
        features: pd.Index,
        values: np.ndarray,
        hints: Hints,
        annotations: dict[str, np.ndarray],
        aliases: dict[str, np.ndarray] | None = None,
    ) -> Matrix:
        """An outcome must never serve as a measurement, nor a read count decide the scale."""
        apart = find_annotations(features.to_numpy(), values, hints.annotations, hints.genes, aliases is None)
        apart[apart] = ~quantifiers.summary_rows(features[apart]) & (features[apart] != "")
        if not apart.any():
            return Matrix(samples, features, values.__getitem__, annotations, aliases or {})
        log.info(
            "%s: these describe the samples and are no genes: %s.", self.path, examples(features[apart], 10)
        )
        for name, at in zip(made_unique(features[apart]), np.flatnonzero(apart), strict=True):
            annotations[name] = np.array(["" if np.isnan(x) else f"{x:.15g}" for x in values[:, at]], object)
        aliases = {name: cells[~apart] for name, cells in (aliases or {}).items()}
        return Matrix(samples, features[~apart], lambda rows: values[rows][:, ~apart], annotations, aliases)

    def _orientation(self, rows: pd.Index, columns: pd.Index, hints: Hints) -> str:
        """Go by the ids, or else by the names of the text columns, or else by a lopsided shape."""
        lean = _gene_likeness(rows, hints) - _gene_likeness(columns, hints)
        if abs(lean) < 0.02:
            lean = sum(_describes_genes(name) for name in self.text)
        if not lean and abs(more_symbols := _symbol_share(rows) - _symbol_share(columns)) > 0.5:
            lean = more_symbols
        if not lean and hints.usual_orientation:
            return hints.usual_orientation
        shorter, longer = sorted(self.values.shape)
        if not lean and longer >= max(1000, 3 * shorter):
            log.info("%s: taking the longer side (%d) as the genes; see --orientation.", self.path, longer)
            lean = len(rows) - len(columns)
        if not lean:
            raise UserError(
                f"{self.path}: cannot tell whether the rows ({examples(rows, 3)}) or the columns "
                f"({examples(columns, 3)}) are the genes. Pass --orientation {GENES_IN_ROWS} or "
                f"--orientation {SAMPLES_IN_ROWS}."
            )
        return GENES_IN_ROWS if lean > 0 else SAMPLES_IN_ROWS


def _describes_genes(name: str) -> int:
    """1 for a column that would describe genes, -1 for one that would describe samples."""
    key = name_key(name)
    of_samples = kinds.SAMPLE_FIELD.fullmatch(key) or kinds.is_trait(key) or is_patient_column(name)
    return bool(kinds.GENE_FIELD.fullmatch(key)) - bool(of_samples)


def _id_column(text: dict[str, np.ndarray]) -> str | None:
    """The first column that mostly differs from row to row, passing over row numbers and patients."""
    varied = [name for name, cells in text.items() if is_varied(cells[:1000]) or is_varied(cells)]
    if len(varied) > 1 and varied[1] == list(text)[1] and _is_row_numbers(varied[0], text[varied[0]]):
        return varied[1]
    if varied and is_patient_column(varied[0]):
        return next((name for name in varied if name_key(name).startswith("sample")), varied[0])
    return next(iter(varied or filter(kinds.is_annotation, text)), None)


def is_varied(cells: np.ndarray) -> bool:
    return 2 * len(set(cells)) > len(cells)


def _is_row_numbers(name: str, cells: np.ndarray) -> bool:
    """They may be shuffled or have gaps, but leave far fewer of those than Entrez ids do."""
    unnamed = name_key(name) in ("", "x", "unnamed:0", "index") or cells[0] == "0"
    return unnamed and all(map(str.isdecimal, cells)) and max(map(int, cells)) <= 10 * len(cells)


def _gene_likeness(ids: pd.Index, hints: Hints) -> float:
    """From 1 if all ids are those of genes to -1 if all are those of samples."""
    some = ids[:: len(ids) // 400 + 1].tolist()
    # Samples that are merely numbered would pass for Entrez ids.
    known = [key in hints.genes and not (key.isdigit() and int(key) <= len(ids)) for key in gene_keys(some)]
    scores = [
        hit or kinds.is_gene_id(name) or -bool(_SAMPLE_ID.fullmatch(name))
        for hit, name in zip(known, some, strict=True)
    ]
    return float(np.mean(scores))


def _symbol_share(ids: pd.Index) -> float:
    return float(np.mean([hgnc.is_symbol(name) for name in ids[:: len(ids) // 200 + 1]]))
