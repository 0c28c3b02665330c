"""A study's values under its final gene ids, whole or in blocks of samples."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data import hgnc
from dr_models.data import scale as scales
from dr_models.data.accessions import series_accession
from dr_models.data.annotations import tables_beside, with_table
from dr_models.data.formats.columns import ARRAY_PROBE
from dr_models.data.formats.grid import GENES_IN_ROWS, SAMPLES_IN_ROWS, Hints
from dr_models.data.formats.matrix import BLOCK_VALUES, Rows
from dr_models.data.formats.quantifiers import summary_rows
from dr_models.data.genes import (
    Repeats,
    excel_dates,
    gene_keys,
    gene_names,
    refuse_other_species,
    species_error,
)
from dr_models.data.probes import choose_probes, probe_map, read_probe_map
from dr_models.data.sources import Source, open_source
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_FIRST_SAMPLES = 200  # from which the scale is detected and probes are chosen
_PLACE = re.compile(r"(?i)len|width|start|end|chr|pos|count|^n_")
_TRANSCRIPT = r"ENS[A-Z]*T\d+.*|[NX][MR]_\d+.*"


@dataclass(frozen=True)
class RawStudy:
    expression: pd.DataFrame  # samples x genes, values as the file has them
    annotations: pd.DataFrame  # text, with the same index


def read_expression(
    path: Source, probes: str | Path | None = None, orientation: str | None = None
) -> pd.DataFrame:
    """Read expression as samples x genes, with the values and ids as the file has them.

    `load_study` gives log2 values under gene symbols.

    Parameters
    ----------
    path
        A file of any supported format, or a folder or list of files that hold one sample each.
    probes
        A GEO platform table, an .annot file or a two-column table that maps the file's ids to genes.
    orientation
        "samples-in-rows" or "genes-in-rows", for a plain table that does not settle it.
    """
    return ExpressionFile(path, probes, orientation).read()


def read_study(
    path: Source,
    probes: str | Path | None = None,
    orientation: str | None = None,
    chosen_probes: Mapping[str, str] | None = None,
) -> RawStudy:
    """Read expression as `read_expression` does, and what the file and those beside it say of its samples."""
    file = ExpressionFile(path, probes, orientation, chosen_probes=chosen_probes)
    return RawStudy(file.read(), file.annotations())


class ExpressionFile:
    """Expression whose ids are settled and whose values can be read a block at a time.

    `known_genes` are those that the caller expects: they help to settle the orientation and which column
    holds the ids. `chosen_probes` is an earlier choice of probes, which goes before the usual rule. With
    `as_symbols`, genes are named as the known ones are, or else by their approved symbols. The columns in
    `annotations` are no genes, and the files in `others` no samples.
    """

    def __init__(
        self,
        source: Source,
        probes: str | Path | None = None,
        orientation: str | None = None,
        known_genes: Iterable[str] = (),
        chosen_probes: Mapping[str, str] | None = None,
        *,
        scale: str = "auto",
        as_symbols: bool = False,
        annotations: Sequence[str] = (),
        others: Sequence[Path] = (),
    ) -> None:
        if orientation not in (None, GENES_IN_ROWS, SAMPLES_IN_ROWS):
            raise UserError(f"The orientation is {GENES_IN_ROWS} or {SAMPLES_IN_ROWS}, not '{orientation}'.")
        self._stated_scale, self._known, self._as_symbols = scale, list(known_genes), as_symbols
        if series := series_accession(source):
            from dr_models.data.fetch.series import fetch_one  # most runs never need its libraries

            fetched = fetch_one(series)
            source, probes = fetched.expression, probes or (fetched.probes if as_symbols else None)
        genes_of = {} if probes is None else read_probe_map(Path(probes))
        hints = Hints(orientation, genes_of.keys() | set(gene_keys(self._known)), annotations)
        self.path, self.is_on_disk, self._matrix = open_source(source, hints, others)
        self.samples = self._checked_samples()
        self.is_single_cell, self.is_collection = self._matrix.is_single_cell, self._matrix.is_collection
        self.probes = self._matrix.probes  # gene -> probe
        self.renamed: dict[str, str] = {}  # id -> symbol, without a map
        # Whether other `known_genes` or `chosen_probes` could give other values.
        self.has_choices = probes is not None or bool(self._matrix.aliases)

        ids = self._matrix.genes
        self._is_array = self._matrix.is_array or self._mostly(ARRAY_PROBE)
        self._listed = np.flatnonzero(~(is_unnamed := ids.to_numpy() == "") & ~summary_rows(ids))
        genes_of = self._map_in_file() if probes is None else self._if_needed(genes_of, Path(probes))
        self._columns, names = self._mapped(genes_of, chosen_probes or {}) if genes_of else self._unmapped()
        self._repeats = Repeats(pd.Index(names, dtype=object))
        self.genes = self._repeats.unique
        self._has_map = probes is not None
        if self._known:
            self._check_species()
        self._report_odd_ids(n_unnamed=int(is_unnamed.sum()))

    @cached_property
    def scale(self) -> str:
        """One of CONVERSIONS: as stated, as the file records it, or as its first samples show."""
        if self._stated_scale != "auto" or self._matrix.scale in ("counts", "log2"):
            return self._matrix.scale if self._stated_scale == "auto" else self._stated_scale
        first = self._frame(
            self._first_values[:, self._listed], self._first, self._matrix.genes[self._listed]
        )
        return scales.detect_scale(first, str(self.path), self._matrix.scale)

    @cached_property
    def is_animal(self) -> bool:
        """By its genes; or by its ids or its recorded organism, unless a map may have led to orthologues."""
        organisms = set(() if self.is_collection else self._matrix.annotations.get("organism", ())) - {""}
        is_recorded = bool(organisms) and not any(re.search(r"(?i)homo|human", name) for name in organisms)
        if self._has_map and is_recorded:
            log.warning(
                "%s is of %s. Its genes are taken as the map names them.", self.path, examples(organisms)
            )
        by_file = not self._has_map and (is_recorded or hgnc.is_other_species(self._matrix.genes.tolist()))
        return by_file or hgnc.is_other_species(self.genes.tolist())

    def _check_species(self) -> None:
        if self.is_animal and hgnc.is_human(self._known):
            raise species_error(str(self.path), self._matrix.genes.tolist(), self._known)
        if not self.is_animal:
            refuse_other_species(self.genes.tolist(), self._known, str(self.path))

    def read(self, rows: Rows | None = None) -> pd.DataFrame:
        """Some samples, by default all, with the values as the file has them."""
        rows = slice(0, len(self.samples)) if rows is None else rows
        everything = np.asarray(self._matrix.read(rows))
        is_whole = np.array_equal(self._columns, np.arange(everything.shape[1]))
        values = everything if is_whole else everything.take(self._columns, axis=1)
        values = self._repeats.merge(values, add=self._repeats.exist and self._adds_up)
        frame = self._frame(values, rows, self.genes)
        if len(self._columns) < len(self._listed) and self._adds_up:
            unmapped = np.nansum(
                everything[:, np.setdiff1d(self._listed, self._columns)], axis=1, dtype=float
            )
            frame.attrs[scales.UNMAPPED] = dict(zip(frame.index, unmapped.tolist(), strict=True))
        return frame

    def log2_blocks(self, rows: np.ndarray) -> Iterator[pd.DataFrame]:
        """The samples with these rising numbers, in log2."""
        fitting = max(BLOCK_VALUES // len(self._matrix.genes), 1)
        chunk = min(self._matrix.chunk, 8 * fitting)  # whole chunks are decompressed only once
        step = max(fitting // chunk, 1) * chunk
        is_guess = self._stated_scale == "auto"
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            block = self.read(slice(some[0], some[-1] + 1) if np.ptp(some) == len(some) - 1 else some)
            if is_guess and self._matrix.scale not in ("counts", "log2") and some[-1] >= self._first.stop:
                scales.refuse_mixed_scales(block, self.scale, str(self.path))
            yield scales.convert(block, self.scale, str(self.path), is_guess)

    def annotations(self, needed: Sequence[str] = ()) -> pd.DataFrame:
        """Text about each sample; where both have a column, a file beside this one wins."""
        table = pd.DataFrame(self._matrix.annotations, index=self.samples, dtype=object)
        for beside in tables_beside(self.path, len(table)) if self.is_on_disk else ():
            table = with_table(table, beside, needed)
        return table

    @property
    def _first(self) -> slice:
        return slice(0, min(_FIRST_SAMPLES, len(self.samples)))

    @property
    def _first_values(self) -> np.ndarray:
        return np.asarray(self._matrix.read(self._first))

    def _frame(self, values: np.ndarray, rows: Rows, genes: pd.Index) -> pd.DataFrame:
        frame = pd.DataFrame(values, self.samples[rows], genes, copy=False)
        if self._is_array:
            frame.attrs[scales.FROM_ARRAY] = True
        return frame

    def _mostly(self, pattern: str) -> bool:
        some = self._matrix.genes.to_numpy()[:: len(self._matrix.genes) // 100 + 1]
        return 2 * sum(bool(re.fullmatch(pattern, name)) for name in some) > len(some)

    @cached_property
    def _adds_up(self) -> bool:
        """Whether a gene's rows are shares of its reads, and not rival measurements as probes are."""
        try:
            return self.scale in scales.SEQUENCING or (self.scale == "linear" and self._mostly(_TRANSCRIPT))
        except scales.DoubtfulScale:
            return not self._is_array and not np.nanmax(self._first_values % 1)

    def _named(self, ids: Iterable[str]) -> list[str]:
        return gene_names(ids, self._known) if self._as_symbols else list(ids)

    def _unmapped(self) -> tuple[np.ndarray, Sequence[str]]:
        """The columns to read, and the gene of each."""
        ids = self._matrix.genes
        ids = ids if len(ids) == len(self._listed) else ids[self._listed]
        if not self._as_symbols:
            return self._listed, ids
        names = self._named(ids := ids.tolist())
        self.renamed = {old: new for old, new in zip(ids, names, strict=True) if old != new}
        self.probes = {self.renamed.get(gene, gene): probe for gene, probe in self.probes.items()}
        return self._listed, names

    def _mapped(self, genes_of: dict[str, str], earlier: Mapping[str, str]) -> tuple[np.ndarray, list[str]]:
        """The columns to read, and the gene of each: all that have a gene, or one probe for each gene."""
        ids = self._matrix.genes
        found = {key: genes_of[key] for key in gene_keys(ids[self._listed]) if key in genes_of}
        genes = sorted(set(found.values()))
        new_names = dict(zip(genes, self._named(genes), strict=True))
        genes_of = {key: new_names[gene] for key, gene in found.items()}
        if self._adds_up:
            pairs = sorted((genes_of[key], at) for at, key in enumerate(gene_keys(ids)) if key in genes_of)
            columns, names = np.array([at for _, at in pairs], int), [gene for gene, _ in pairs]
        else:
            choice = choose_probes(ids, self._first_values, genes_of, earlier)
            columns, names = choice["column"].to_numpy(), choice["gene"].tolist()
            self.probes = dict(zip(names, choice["probe"], strict=True))
        log.info("%s: %d ids became %d genes.", self.path, len(self._listed), len(set(names)))
        return columns, names

    def _checked_samples(self) -> pd.Index:
        samples = self._matrix.samples
        if not len(samples) or not any(self._matrix.genes):
            raise UserError(f"{self.path} holds no samples, or no genes with ids. Check that it is whole.")
        if (samples == "").any():
            raise UserError(
                f"{self.path}: sample number {np.argmax(samples == '') + 1} has no id. Give it one."
            )
        if not samples.is_unique and "study" not in self._matrix.annotations:
            raise UserError(
                f"{self.path} repeats sample ids ({examples(samples[samples.duplicated()].unique())}). "
                "Give each sample its own; if these are genes, correct --orientation."
            )
        return samples

    def _if_needed(self, genes_of: dict[str, str], path: Path) -> dict[str, str]:
        """The map, unless the file has its genes already."""
        keys = set(gene_keys(self._matrix.genes))
        n_mapped = len(keys & genes_of.keys())
        if len(keys.intersection(gene_keys(set(genes_of.values())))) > n_mapped:
            return {}
        if n_mapped < max(0.05 * min(len(keys), len(genes_of)), 1):
            raise UserError(
                f"{path} maps only {n_mapped} of the {len(keys)} ids in {self.path}. The file has ids like "
                f"{examples(self._matrix.genes, 3)}, the map like {examples(sorted(genes_of), 3)}. "
                "Give --probes the table of this study's platform."
            )
        return genes_of

    def _map_in_file(self) -> dict[str, str]:
        """A map to the file's own column of symbols, if that names far more genes than its ids do."""
        known = set(gene_keys(self._known))
        # Lengths and positions would pass for Entrez ids.
        aliases = {name: cells for name, cells in self._matrix.aliases.items() if not _PLACE.search(name)}
        if not aliases or not (known or self._as_symbols):
            return {}

        def n_genes(ids: Iterable[str]) -> int:
            names = set(gene_keys(self._named(ids)))
            return len(names & known) if known else sum(map(hgnc.is_symbol, names))

        own = n_genes(self._matrix.genes)
        if 2 * own >= min(len(known or self._listed), len(self._listed)):
            return {}
        best = max(aliases, key=lambda name: n_genes(aliases[name]))
        if n_genes(aliases[best]) <= max(2 * own, 0 if known else len(self._listed) / 10):
            return {}
        log.info("%s: taking the genes from the column '%s'.", self.path, best)
        return probe_map(self._matrix.genes, aliases[best])

    def _report_odd_ids(self, n_unnamed: int) -> None:
        if n_unnamed:
            log.warning("%s: left out %d genes without an id.", self.path, n_unnamed)
        if len(repeated := self._repeats.repeated):
            rule = "their values are added up" if self._adds_up else "each sample keeps its highest value"
            log.info(
                "%s: %d genes are repeated (%s); %s.", self.path, len(repeated), examples(repeated), rule
            )
        if dates := excel_dates(self.genes):
            message = (
                "%s: Excel has turned gene symbols into dates (%s). Restore them, or they match nothing."
            )
            log.warning(message, self.path, examples(dates))
