"""Mapping probes, Ensembl or Entrez ids to genes, and choosing one for each gene."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data import text
from dr_models.data.formats.geo import open_geo
from dr_models.data.genes import gene_keys
from dr_models.data.text import Row
from dr_models.data.unpacking import require_file
from dr_models.errors import UserError, examples

RULE = (
    "the probe with the highest median in the first study that has the gene; probes of several genes unused"
)
JOIN = " /// "  # as GEO lists several values in a cell

# Names of the column of symbols, as `name_key` leaves them, best first.
_SYMBOLS = (
    "genesymbol", "symbol", "hgncsymbol", "approvedsymbol", "externalgenename", "geneassignment", "ilmngene",
    "identifier", "genename", "gene",
)  # fmt: skip


def read_probe_map(path: Path) -> dict[str, str]:
    """The gene of each id (as `gene_keys` gives it) that stands for exactly one."""
    require_file(path)
    return _read_probe_map(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)  # a collection has thousands of studies on a few platforms
def _read_probe_map(path: Path, _modified: int) -> dict[str, str]:
    rows = _rows(path)
    header = next(rows, [])
    names = [text.name_key(cell) for cell in header]
    symbol = next((names.index(name, 1) for name in _SYMBOLS if name in names[1:]), None)
    first = 1 if names[:1] == [""] and len(names) > 2 else 0  # R's and pandas' row numbers
    if symbol is None and len(header) > 2 and re.match(r"ENS[A-Z]*T\d", header[0]):  # kallisto's t2g.txt
        rows, symbol = chain([header], rows), 2
    if symbol is None and len(header) - first != 2:
        raise UserError(
            f"{path} has no column of gene symbols among {examples(header, 12)}. Give a GEO platform table, "
            "an .annot file, or two columns: id and gene."
        )
    pairs = []
    if symbol is None:
        symbol = first + 1
        if names[first] in ("genesymbol", "symbol", "hgncsymbol"):
            first, symbol = symbol, first
        else:
            pairs.append((header[first], header[symbol]))  # there may be no header
    pairs += [(row[first], row[symbol]) for row in rows if len(row) > max(first, symbol)]
    if not pairs or not (genes := probe_map(*zip(*pairs, strict=True))):
        raise UserError(f"{path} maps no ids to genes. Give a table with a row for each id and its gene.")
    return genes


def _rows(path: Path) -> Iterator[Row]:
    """The header and the rows below it."""
    if not text.is_workbook(path):
        with open_geo(path) as file:
            lines = text.limited_lines(path, file)
            head = list(islice(lines, 200))
            if head and head[0].startswith(("^", "!")):
                # A family file goes on with the samples' tables.
                rest = dropwhile(lambda line: "_table_begin" not in line[:40], chain(head, lines))
                yield from map(_cells, takewhile(lambda line: line[0] != "!", islice(rest, 1, None)))
                return
            if head and re.match(r"#\w.* =", head[0]) and "\t" in head[-1]:
                yield from map(_cells, dropwhile(lambda line: line[0] == "#", chain(head, lines)))
                return
    rows = text.read_rows(path, loose_quotes=True)
    header, *body = rows[text.find_header(rows[:200]) :]
    yield ["", *header] if text.lacks_corner(header, body) else header
    yield from body


def _cells(line: str) -> Row:
    """GEO's platform tables know no quotes."""
    return [cell.strip() for cell in line.split("\t")]


def probe_map(ids: Iterable[str], cells: Iterable[str]) -> dict[str, str]:
    """Pair ids with the cells that name their genes, keeping those with one gene."""
    pairs = {(key, gene) for key, cell in zip(gene_keys(ids), cells, strict=True) for gene in _genes_in(cell)}
    n_genes = Counter(key for key, _ in pairs)
    return {key: gene for key, gene in pairs if key and n_genes[key] == 1}


def _genes_in(cell: str) -> Iterator[str]:
    for entry in cell.split("///"):
        # Affymetrix writes an assignment as: transcript // symbol // title // ...
        for gene in re.split(r"[;,]", entry.split("//")[1] if "//" in entry else entry):
            if (gene := gene.strip()) and gene.upper() not in ("NA", "N/A", "NAN", "NULL", "-", "---"):
                yield gene


def choose_probes(
    ids: pd.Index, values: np.ndarray, genes: Mapping[str, str], earlier: Mapping[str, str]
) -> pd.DataFrame:
    """One `probe` and its `column` for each `gene`: an `earlier` choice if there is one, or else by RULE."""
    keys = gene_keys(ids)
    places = [pair for chosen in earlier.values() for pair in enumerate(chosen.split(JOIN))]
    seniority = dict(zip(gene_keys(probe for _, probe in places), (at for at, _ in places), strict=True))
    table = pd.DataFrame({"gene": [genes.get(key) for key in keys], "probe": ids, "key": keys})
    table = table.rename_axis("column").reset_index().dropna(subset="gene")
    candidates = pd.DataFrame(values[:, table["column"]])
    table["unmeasured"] = candidates.isna().all().to_numpy()
    table["seniority"] = [seniority.get(key, np.inf) for key in table["key"]]
    table["median"], table["highest"] = -_medians(candidates.to_numpy()), -candidates.max().to_numpy()
    ranked = table.sort_values(["gene", "unmeasured", "seniority", "median", "highest", "key"])
    return ranked.drop_duplicates("gene")[["gene", "probe", "column"]]


def _medians(values: np.ndarray) -> np.ndarray:
    """The lower median of each column's measured values, which no change of scale reorders."""
    middle = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0) // 2
    return np.sort(values, axis=0)[middle, np.arange(values.shape[1])]


def add_choices(chosen: dict[str, str], more: Mapping[str, str]) -> None:
    """Record further platforms' probes after those that a gene already has."""
    for gene, probes in more.items():
        if chosen.setdefault(gene, probes) != probes:
            chosen[gene] = JOIN.join(dict.fromkeys(f"{chosen[gene]}{JOIN}{probes}".split(JOIN)))
