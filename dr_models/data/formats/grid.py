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
_SAMPLE_FIELD = re.compile(
    r"(sample|patient|subject|donor|cell|study)s?(id|name|type)?|geoaccession|label|class|group|condition"
    r"|batch|age|sex|gender|time|status|event|tissue|diagnosis|treatment|replicate"
)
_GENE_ID = re.compile(
    r"ENS[A-Z]*[GT]\d+.*|.+_(at|st)|AFFX.*|ILMN_\d+|A_\d\d_P\d+|[NX][MR]_\d+.*|FBgn\d+|AT\dG\d{5}"
    r"|(gene|probe)[-_ ]?\d+|C\d+orf\d+|GAPDH|ACTB|TP53|EGFR|MYC|A1BG|A2M|BRCA[12]"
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
        notes = dict(self.text)
        name = self._id_column()
        ids = np.arange(1, len(self.values) + 1).astype(str) if name is None else notes.pop(name)
        rows, columns = pd.Index(ids, dtype=object), pd.Index(self.columns, dtype=object)
        if len(summaries := rows[rows.str.lower().isin(_SUMMARY_ROWS)]):
            raise UserError(f"{self.path}: the row '{summaries[0]}' is neither gene nor sample. Delete it.")
        values = self.values
        if (hints.orientation or self._orientation(rows, columns, hints)) == SAMPLES_IN_ROWS:
            return Matrix(rows, columns, lambda block: values[block], annotations=notes)
        return Matrix(columns, rows, lambda block: values[:, block].T, aliases=notes)

    def _id_column(self) -> str | None:
        """The first text column that mostly differs from row to row and does not merely number them."""
        for name, cells in self.text.items():
            numbered = cells[0] in ("0", "1") and cells[-1] == str(int(cells[0]) + len(cells) - 1)
            if 2 * len(set(cells)) > len(cells) and not (numbered and self._other_ids(name)):
                return name
        return next((name for name in self.text if _GENE_FIELD.fullmatch(name_key(name))), None)

    def _other_ids(self, name: str) -> bool:
        """Whether a column of row numbers is only what R or pandas put before the real ids."""
        others = [cells for other, cells in self.text.items() if other != name]
        return not name and bool(others) and 2 * len(set(others[0])) > len(others[0])

    def _orientation(self, rows: pd.Index, columns: pd.Index, hints: Hints) -> str:
        """Go by the ids, or else by the names of the text columns, or else by a lopsided shape."""
        lean = _gene_likeness(rows, hints) - _gene_likeness(columns, hints)
        if abs(lean) < 0.02:
            fields = [name_key(name) for name in self.text]
            lean = sum(bool(_GENE_FIELD.fullmatch(f)) - bool(_SAMPLE_FIELD.fullmatch(f)) for f in fields)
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


def is_annotation(column: str) -> bool:
    """Whether a column of this name holds no expression values, even if it holds numbers."""
    key = name_key(column)
    return key == "description" or bool(_GENE_FIELD.fullmatch(key) or _SAMPLE_FIELD.fullmatch(key))


def is_gene_id(name: str) -> bool:
    return _GENE_ID.fullmatch(name) is not None


def _gene_likeness(ids: pd.Index, hints: Hints) -> float:
    """From 1 if all ids are those of genes to -1 if all are those of samples."""
    some = ids[:: len(ids) // 2000 + 1]
    # Samples that are merely numbered would pass for Entrez ids.
    known = [key in hints.genes and not (key.isdigit() and int(key) <= len(ids)) for key in gene_keys(some)]
    scores = [
        hit or is_gene_id(name) or -bool(_SAMPLE_ID.fullmatch(name))
        for hit, name in zip(known, some, strict=True)
    ]
    return float(np.mean(scores))
