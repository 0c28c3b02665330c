"""The inputs' values in log2, kept on disk until the compendium's genes are known."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from dr_models.data.genes import Repeats, gene_keys
from dr_models.storage.disk import writing


class Spool:
    """Takes blocks of samples with any genes, and gives them back with the same genes."""

    def __init__(self, file: IO[bytes], folder: Path, only: Sequence[str] | None) -> None:
        self._file, self._folder = file, folder
        self._is_open = only is None
        self.genes = list(only or [])  # every gene met, as it was first spelled
        self._numbers = {key: number for number, key in enumerate(gene_keys(self.genes))}
        self._last_genes: pd.Index | None = None
        self._wanted, self._repeats = np.empty(0, bool), Repeats(pd.Index([]))  # of those genes
        self._n_blocks = 0
        # Each study's measured genes as bits; equal sets share one object.
        self._measured: dict[str, int] = {}
        self._sets: dict[int, int] = {}

    def add(self, block: pd.DataFrame, studies: np.ndarray) -> None:
        if self._last_genes is None or not block.columns.equals(self._last_genes):
            numbers = self._number(block.columns)
            self._last_genes, self._wanted = block.columns, numbers >= 0
            self._repeats = Repeats(pd.Index(numbers[self._wanted]))
        values = block.to_numpy(np.float32)
        values = self._repeats.merge(values if self._wanted.all() else values.compress(self._wanted, axis=1))
        merged = self._repeats.unique
        with writing(self._folder, "`prepare` needs room there for about twice the compendium."):
            np.save(self._file, merged.to_numpy())
            np.save(self._file, values)
        self._n_blocks += 1
        missing = np.isnan(values)
        of_all = None if missing.any() else self._as_bits(merged)
        for study in set(studies):
            bits = of_all or self._as_bits(merged[~missing[studies == study].all(axis=0)])
            bits |= self._measured.get(study, 0)
            self._measured[study] = self._sets.setdefault(bits, bits)

    def _as_bits(self, genes: pd.Index) -> int:
        measured = np.zeros(len(self.genes), bool)
        measured[genes] = True
        return int.from_bytes(np.packbits(measured, bitorder="little"), "little")

    def _number(self, genes: pd.Index) -> np.ndarray:
        """Each gene's place in `self.genes`, or -1 if it is not wanted."""
        keys = gene_keys(genes)
        for key, name in zip(keys, genes, strict=True):
            if self._is_open and key not in self._numbers:
                self._numbers[key] = len(self.genes)
                self.genes.append(key if key.startswith("ENS") and key[-1].isdigit() else name)
        return np.array([self._numbers.get(key, -1) for key in keys], np.int32)

    def study_shares(self) -> np.ndarray:
        """For each gene, the share of studies that measured it."""
        counts = np.zeros(len(self.genes), int)
        for bits, n_studies in Counter(self._measured.values()).items():
            packed = np.frombuffer(bits.to_bytes(len(counts) // 8 + 1, "little"), np.uint8)
            counts += n_studies * np.unpackbits(packed, count=len(counts), bitorder="little").astype(int)
        return counts / len(self._measured)

    def blocks(self, genes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """All rows in order, with the `genes` (places in `self.genes`) as columns and NaN for gaps."""
        self._file.seek(0)
        start = 0
        for _ in range(self._n_blocks):
            columns = pd.Index(np.load(self._file)).get_indexer(genes)
            stored = np.load(self._file)
            values = (
                stored.take(columns, axis=1) if stored.size else np.empty((len(stored), len(genes)), "f4")
            )
            values[:, columns < 0] = np.nan
            yield slice(start, start + len(values)), values
            start += len(values)

    def take(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """These rows, in rising order, as `blocks` would give them."""
        return np.concatenate(
            [
                values[rows[(rows >= at.start) & (rows < at.stop)] - at.start]
                for at, values in self.blocks(genes)
            ]
        )
