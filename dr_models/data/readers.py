"""Reading an expression file of any supported format, whole or in blocks of samples."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data import scale as scales
from dr_models.data.annotations import annotations_beside
from dr_models.data.formats.detect import read_matrix
from dr_models.data.formats.grid import ARRAY_PROBE, GENES_IN_ROWS, SAMPLES_IN_ROWS, Hints
from dr_models.data.formats.matrix import BLOCK_VALUES
from dr_models.data.genes import excel_dates, gene_keys, merge_repeats
from dr_models.data.probes import choose_probes, probe_map, read_probe_map
from dr_models.data.tables import with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_SAMPLES_FOR_PROBE_CHOICE = 200


@dataclass(frozen=True)
class Study:
    expression: pd.DataFrame  # samples x genes, values as the file has them
    annotations: pd.DataFrame  # text, with the same index

    def setting_apart(self, names: Sequence[str]) -> "Study":
        """With these columns among the annotations: an outcome must never serve as a measurement."""
        named = with_names(self.expression, names)
        inside = named.columns.isin(names)
        if inside.any():
            log.info("Columns that are not taken as measurements: %s.", examples(named.columns[inside]))
        numbers = named.loc[:, inside].map(lambda value: "" if pd.isna(value) else f"{value:.15g}")
        annotations = numbers.astype(object).assign(**with_names(self.annotations, names))
        return Study(self.expression.loc[:, ~inside], annotations)


def read_expression(
    path: str | Path, probes: str | Path | None = None, orientation: str | None = None
) -> pd.DataFrame:
    """Read an expression file as samples x genes, with the values as the file has them.

    Parameters
    ----------
    path
        CSV or TSV (gzipped too), Excel, Parquet, GEO, GCT, h5ad, ARCHS4 or a compendium.
    probes
        A GEO platform table, an .annot file or a two-column table that maps the file's ids to genes.
    orientation
        "samples-in-rows" or "genes-in-rows", for a plain table that does not settle it.
    """
    return ExpressionFile(path, probes, orientation).read()


def read_study(
    path: str | Path,
    probes: str | Path | None = None,
    orientation: str | None = None,
    chosen_probes: Mapping[str, str] | None = None,
) -> Study:
    """Read an expression file, and what it and the files beside it say about its samples."""
    return ExpressionFile(path, probes, orientation, chosen_probes=chosen_probes).study()


class ExpressionFile:
    """An expression file whose ids are settled and whose values can be read a block at a time.

    `known_genes` are those that the caller expects: they help to settle the orientation and which column
    holds the ids. `chosen_probes` is an earlier choice of probes, which goes before the usual rule.
    """

    def __init__(
        self,
        path: str | Path,
        probes: str | Path | None = None,
        orientation: str | None = None,
        known_genes: Iterable[str] = (),
        chosen_probes: Mapping[str, str] | None = None,
    ) -> None:
        if orientation not in (None, GENES_IN_ROWS, SAMPLES_IN_ROWS):
            raise UserError(f"The orientation is {GENES_IN_ROWS} or {SAMPLES_IN_ROWS}, not '{orientation}'.")
        self.path = Path(path)
        known = set(gene_keys(known_genes))
        genes_of = {} if probes is None else read_probe_map(Path(probes))
        self._matrix = read_matrix(self.path, Hints(orientation, known | genes_of.keys()))
        self.samples = self._checked_samples()
        self.scale = self._matrix.scale
        self.probes = self._matrix.probes  # gene -> probe
        # Whether other `known_genes` or `chosen_probes` could give other values.
        self.has_choices = probes is not None or bool(self._matrix.aliases)

        ids = self._matrix.genes
        self._is_array = ids[:: len(ids) // 100 + 1].str.fullmatch(ARRAY_PROBE).mean() > 0.5
        genes_of = self._map_in_file(known) if probes is None else self._if_needed(genes_of, Path(probes))
        if genes_of:
            first = self._matrix.read(slice(0, _SAMPLES_FOR_PROBE_CHOICE))
            choice = choose_probes(ids, first, genes_of, chosen_probes or {})
            self._columns, self._ids = choice["column"].to_numpy(), pd.Index(choice["gene"].to_numpy(object))
            self.probes = dict(zip(choice["gene"], choice["probe"], strict=True))
            log.info("%s: %d ids became %d genes.", self.path, len(ids), len(choice))
        else:
            self._columns = np.flatnonzero(ids != "")
            self._ids = ids[self._columns]
        self.genes = self._ids.unique()
        self._report_odd_ids(n_unnamed=int((ids == "").sum()))

    def read(self, rows: slice | None = None) -> pd.DataFrame:
        """Consecutive samples, by default all, with the values as the file has them."""
        rows = rows or slice(0, len(self.samples))
        values = np.asarray(self._matrix.read(rows))
        if not np.array_equal(self._columns, np.arange(values.shape[1])):
            values = values[:, self._columns]
        frame = pd.DataFrame(merge_repeats(values, self._ids)[0], self.samples[rows], self.genes, copy=False)
        if self._is_array:
            frame.attrs[scales.FROM_ARRAY] = True
        return frame

    def study(self) -> Study:
        return Study(self.read(), self.annotations())

    def log2_blocks(self, scale: str = "auto", keep: np.ndarray | None = None) -> Iterator[pd.DataFrame]:
        """All samples, or those to `keep`, in log2; afterwards `self.scale` tells what the file held."""
        if scale != "auto":
            self.scale = scale
        detected = self.scale == "auto"
        fitting = max(BLOCK_VALUES // len(self._matrix.genes), 1)
        chunk = min(self._matrix.chunk, 8 * fitting)  # whole chunks are decompressed only once
        step = max(fitting // chunk, 1) * chunk
        for start in range(0, len(self.samples), step):
            rows = slice(start, start + step)
            if keep is not None and not keep[rows].any():
                continue
            block = self.read(rows) if keep is None or keep[rows].all() else self.read(rows)[keep[rows]]
            if self.scale == "auto":
                self.scale = scales.detect_scale(block, str(self.path))
            elif detected:
                scales.refuse_mixed_scales(block, self.scale, str(self.path))
            yield scales.convert(block, self.scale, str(self.path))

    def annotations(self) -> pd.DataFrame:
        """Text about each sample; where both have a column, a file beside this one wins."""
        columns = self._matrix.annotations | annotations_beside(self.path, self.samples)
        return pd.DataFrame(columns, index=self.samples, dtype=object)

    def _checked_samples(self) -> pd.Index:
        samples = self._matrix.samples
        if not len(samples) or (self._matrix.genes == "").all():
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

    def _map_in_file(self, known: Collection[str]) -> dict[str, str]:
        """A map to the file's own column of symbols, if that has the known genes and the ids do not."""

        def n_known(ids: Iterable[str]) -> int:
            return sum(key in known for key in set(gene_keys(ids)))

        aliases = self._matrix.aliases
        if not known or not aliases:
            return {}
        best = max(aliases, key=lambda name: n_known(aliases[name]))
        if n_known(aliases[best]) <= 2 * n_known(self._matrix.genes):
            return {}
        log.info("%s: taking the genes from the column '%s'.", self.path, best)
        return probe_map(self._matrix.genes, aliases[best])

    def _report_odd_ids(self, n_unnamed: int) -> None:
        if n_unnamed:
            log.warning("%s: left out %d genes without an id.", self.path, n_unnamed)
        if len(repeated := self._ids[self._ids.duplicated()].unique()):
            message = "%s: %d genes are repeated (%s); each sample keeps its highest value."
            log.info(message, self.path, len(repeated), examples(repeated))
        if dates := excel_dates(self.genes.tolist()):
            message = (
                "%s: Excel has turned gene symbols into dates (%s). Restore them, or they match nothing."
            )
            log.warning(message, self.path, examples(dates))
