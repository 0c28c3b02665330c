"""What every format is read into: labels in memory, and values on demand."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

BLOCK_VALUES = 2**22
Rows = slice | np.ndarray  # consecutive samples, or their numbers in rising order
_IN_MEMORY_BYTES = 2**28
_NEAR = 4  # rows that it is quicker to read than to skip


@dataclass
class Matrix:
    samples: pd.Index
    genes: pd.Index  # or probes, as the file names them
    read: Callable[[Rows], np.ndarray]  # the values of some samples
    annotations: dict[str, np.ndarray] = field(default_factory=dict)  # text for each sample
    aliases: dict[str, np.ndarray] = field(default_factory=dict)  # text for each gene, such as its symbol
    scale: str = "auto"  # where the file records it
    is_array: bool = False  # whether the format is one of microarrays
    is_collection: bool = False  # whether it joins studies that each made up their own ids
    is_single_cell: np.ndarray | None = None  # for each sample, where the file says
    probes: dict[str, str] = field(default_factory=dict)  # a compendium's choice of probes
    chunk: int = 1  # the number of samples that are stored together


def spanning(read: Callable[[slice], np.ndarray]) -> Callable[[Rows], np.ndarray]:
    """A reader of any rows, from one of consecutive rows."""

    def read_rows(rows: Rows) -> np.ndarray:
        if isinstance(rows, slice):
            return read(rows)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > _NEAR) + 1)
        return np.concatenate([read(slice(run[0], run[-1] + 1))[run - run[0]] for run in runs])

    return read_rows


def stack(blocks: Iterable[np.ndarray], width: int) -> np.ndarray:
    """Join blocks of rows as float64: in memory while they are few, and otherwise in a temporary file."""
    blocks = iter(blocks)
    held = np.empty((_IN_MEMORY_BYTES // 8 // max(width, 1), width))  # untouched pages cost nothing
    n_rows = 0
    for block in blocks:
        if n_rows + len(block) > len(held):
            return _on_disk(chain([held[:n_rows], block], blocks)).reshape(-1, width)
        held[n_rows : n_rows + len(block)] = block
        n_rows += len(block)
    held.resize((n_rows, width), refcheck=False)
    return held


def _on_disk(blocks: Iterable[np.ndarray]) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float64).data)
        file.flush()
        return np.memmap(file, np.float64, "c")
