"""A plain table of numbers and text: which column holds the ids, and which way round it lies."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.formats.matrix import Matrix
from dr_models.data.genes import gene_keys
from dr_models.data.text import name_key
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

SAMPLES_IN_ROWS, GENES_IN_ROWS = "samples-in-rows", "genes-in-rows"

# Column names, as `name_key` leaves them, that describe a row even if they hold numbers.
_GENE_FIELD = re.compile(
    r"(gene|probe|probeset|transcript|feature|entrez|entrezgene|ensembl|ensemblgene|hugo|hgnc)s?"
    r"(id|name|symbol|title|length|type|biotype)?|idref|identifier|symbol|chr|chrom|chromosome|strand"
    r"|start|end|(effective)?length"
)
_SAMPLE_FIELD = re.compile(r"(sample|patient|subject|donor|study)s?(id|name|type)?|cellid|geoaccession")
# These are annotations where the rows are samples, but may name a sample where they are genes.
_TRAIT = re.compile(
    r"label|class|group|condition|batch|age|sex|gender|time|status|event|tissue|diagnosis|treatment|replicate"
)
ARRAY_PROBE = r".+_[as]t|AFFX.*|ILMN_\d+|A_\d\d_P\d+"
_GENE_ID = re.compile(
    ARRAY_PROBE + r"|ENS[A-Z]*[GT]\d+.*|[NX][MR]_\d+.*|FBgn\d+|AT\dG\d{5}"
    r"|(gene|probe)[-_ ]?\d+|C\d+orf\d+|\w+\dRik|GAPDH|ACTB|TP53|EGFR|MYC|A1BG|A2M|BRCA[12]"
    r"|(ZNF|SLC|RP[LS]|MRP[LS]|TMEM|CCDC|COL|CYP|KRT|RAB|DDX|USP|ATP|ABC[A-G]|NDUF[A-Z]|PSM[A-Z]|EIF|FAM"
    r"|LINC|LOC|HSP[A-Z]|KIF|TRIM|CXCL|CCL|MMP|MAPK|CDK|UBE|RNF|GPR)\d+[A-Z]*\d*",
    re.IGNORECASE,
)
_SAMPLE_ID = re.compile(
    r"GSM\d+.*|[SED]R[RXS]\d+.*|(TCGA|GTEX)[-.].+|.+\.CEL(\.gz)?|[ACGT]{12,}.*"
    r"|(sample|patient|subject|donor|cell|control|ctrl|tumou?r|normal)[-_ .]?\d+|s[-_]?\d+",
    re.IGNORECASE,
)
_SUMMARY_ROWS = {"total", "totals", "mean", "average"}


@dataclass(frozen=True)
class Hints:
    """What the caller knows that may settle a table's orientation."""

    orientation: str | None = None
    genes: Collection[str] = ()  # as `gene_keys` gives them


@dataclass
class Grid:
    path: Path
    columns: list[str]  # the names of the columns of numbers
    values: np.ndarray
    text: dict[str, np.ndarray]  # the other columns
    remarks: Collection[str] = ()  # the first cells of the rows that were passed over

    def oriented(self, hints: Hints) -> Matrix:
        """Take the rows as samples or as genes."""
        if not self.values.size:
            raise UserError(
                f"{self.path} holds no table of numbers. It needs a header row, a column of ids and values."
            )
        notes = {name: cells for name, cells in self.text.items() if any(cells)}
        name = _id_column(notes)
        ids = np.arange(1, len(self.values) + 1).astype(str) if name is None else notes.pop(name)
        if (
            name is None
            and hints.orientation != SAMPLES_IN_ROWS
            and _gene_likeness(pd.Index(self.columns), hints) <= 0
        ):
            raise UserError(
                f"{self.path} has no column of ids. Add one, or pass --orientation {SAMPLES_IN_ROWS} to have "
                "the samples numbered."
            )
        rows, columns = pd.Index(ids, dtype=object), pd.Index(self.columns, dtype=object)
        if summaries := [name for name in ids[-5:] if name.lower() in _SUMMARY_ROWS]:
            raise UserError(f"{self.path}: the row '{summaries[0]}' is neither gene nor sample. Delete it.")
        values = self.values
        if (hints.orientation or self._orientation(rows, columns, hints)) == SAMPLES_IN_ROWS:
            return _with_samples_in_rows(rows, columns, values, notes)
        if notes:
            log.info("%s: columns that are not samples: %s.", self.path, examples(notes))
        return Matrix(columns, rows, lambda block: values[:, block].T, aliases=notes)

    def _orientation(self, rows: pd.Index, columns: pd.Index, hints: Hints) -> str:
        """Go by the ids, or else by the names of the text columns, or else by a lopsided shape."""
        lean = _gene_likeness(rows, hints) - _gene_likeness(columns, hints)
        if abs(lean) < 0.02:
            fields = [name_key(name) for name in self.text]
            lean = sum(
                bool(_GENE_FIELD.fullmatch(f)) - bool(_SAMPLE_FIELD.fullmatch(f) or is_trait(f))
                for f in fields
            )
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


def _with_samples_in_rows(
    samples: pd.Index, columns: pd.Index, values: np.ndarray, notes: dict[str, np.ndarray]
) -> Matrix:
    traits = np.array([is_trait(name) for name in columns])
    for at in np.flatnonzero(traits):
        notes[columns[at]] = np.array(["" if np.isnan(x) else f"{x:.15g}" for x in values[:, at]], object)
    genes = ~traits if traits.any() else slice(None)
    return Matrix(samples, columns[genes], lambda block: values[block, genes], annotations=notes)


def _id_column(text: dict[str, np.ndarray]) -> str | None:
    """The first column that mostly differs from row to row, passing over R's and pandas' row numbers."""
    varied = [name for name, cells in text.items() if 2 * len(set(cells)) > len(cells)]
    if len(varied) > 1 and varied[1] == list(text)[1] and _is_row_numbers(varied[0], text[varied[0]]):
        return varied[1]
    return next(iter(varied or filter(is_annotation, text)), None)


def _is_row_numbers(name: str, cells: np.ndarray) -> bool:
    """They may be shuffled or have gaps, but leave far fewer of those than Entrez ids do."""
    unnamed = name_key(name) in ("", "x", "unnamed:0")
    return unnamed and all(map(str.isdecimal, cells)) and max(map(int, cells)) <= 10 * len(cells)


def is_trait(column: str) -> bool:
    return _TRAIT.fullmatch(column.lower()) is not None


def is_annotation(column: str) -> bool:
    """Whether a column of this name holds no expression values, even if it holds numbers."""
    key = name_key(column)
    return key in ("id", "name", "description") or bool(
        _GENE_FIELD.fullmatch(key) or _SAMPLE_FIELD.fullmatch(key)
    )


def is_gene_id(name: str) -> bool:
    return _GENE_ID.fullmatch(name) is not None


def _gene_likeness(ids: pd.Index, hints: Hints) -> float:
    """From 1 if all ids are those of genes to -1 if all are those of samples."""
    some = ids[:: len(ids) // 1000 + 1].tolist()
    # Samples that are merely numbered would pass for Entrez ids.
    known = [key in hints.genes and not (key.isdigit() and int(key) <= len(ids)) for key in gene_keys(some)]
    scores = [
        hit or is_gene_id(name) or -bool(_SAMPLE_ID.fullmatch(name))
        for hit, name in zip(known, some, strict=True)
    ]
    return float(np.mean(scores))
