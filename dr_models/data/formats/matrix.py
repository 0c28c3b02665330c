"""What every format is read into: labels in memory, and values on demand."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

BLOCK_VALUES = 2**22
_IN_MEMORY_BYTES = 2**28


@dataclass
class Matrix:
    samples: pd.Index
    genes: pd.Index  # or probes, as the file names them
    read: Callable[[slice], np.ndarray]  # the values of consecutive samples
    annotations: dict[str, np.ndarray] = field(default_factory=dict)  # text for each sample
    aliases: dict[str, np.ndarray] = field(default_factory=dict)  # text for each gene, such as its symbol
    scale: str = "auto"  # where the format settles it
    probes: dict[str, str] = field(default_factory=dict)  # a compendium's choice of probes
    chunk: int = 1  # the number of samples that are stored together


def stack(blocks: Iterable[np.ndarray], width: int) -> np.ndarray:
    """Join blocks of rows: in memory while they are small, and otherwise in a temporary file."""
    blocks = iter(blocks)
    held: list[np.ndarray] = []
    n_bytes = 0
    for block in blocks:
        held.append(block)
        if (n_bytes := n_bytes + block.nbytes) > _IN_MEMORY_BYTES:
            break
    else:
        return np.concatenate(held) if held else np.empty((0, width))
    with tempfile.TemporaryFile() as file:
        for block in chain(held, blocks):
            file.write(np.ascontiguousarray(block).data)
        file.flush()
        return np.memmap(file, held[0].dtype, "c").reshape(-1, width)
