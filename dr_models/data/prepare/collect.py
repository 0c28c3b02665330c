"""Reading every input once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from tqdm import tqdm

from dr_models.data.patients import named_patients
from dr_models.data.prepare.inputs import Input, SampleTable
from dr_models.data.prepare.spool import Spool
from dr_models.data.probes import add_choices
from dr_models.data.readers import ExpressionFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputSummary:
    path: str
    rows: slice  # of the collection's samples
    n_samples: int  # in the file
    n_genes: int
    scale: str
    example_genes: list[str]


@dataclass
class Collection:
    """The samples read so far: their values are in the spool."""

    spool: Spool
    known_genes: Sequence[str]
    tables: list[pd.DataFrame] = field(default_factory=list)  # the samples of each input
    inputs: list[InputSummary] = field(default_factory=list)
    probes: dict[str, str] = field(default_factory=dict)
    example_samples: list[str] = field(default_factory=list)

    def add(self, item: Input, chosen: SampleTable | None, progress: tqdm) -> None:
        """Read one input, and move the progress bar on by one in all."""
        file = ExpressionFile(item.path, item.probes, item.orientation, self.known_genes, self.probes)
        table, keep = _describe(file, item, chosen)
        studies, done = table["study"].to_numpy(object), 0
        for block in file.log2_blocks(item.scale, keep):
            self.spool.add(block, studies[done : done + len(block)])
            done += len(block)
            progress.update(len(block) / len(table))
        progress.n = len(self.inputs) + 1

        start = self.inputs[-1].rows.stop if self.inputs else 0
        sizes = len(file.samples), len(file.genes)
        rows = slice(start, start + len(table))
        self.inputs.append(InputSummary(str(item.path), rows, *sizes, file.scale, list(file.genes[:3])))
        self.tables.append(table)
        self.example_samples = list(file.samples[:3])
        add_choices(self.probes, file.probes)


def _describe(
    file: ExpressionFile, item: Input, chosen: SampleTable | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of the samples to keep, and which of the file's they are."""
    keep = np.ones(len(file.samples), bool)
    table = file.annotations().reset_index(drop=True)
    table["sample"] = file.samples
    if item.study or "study" not in table:
        table["study"] = item.study
    table["study"] = table["study"].mask(table["study"] == "", item.name)
    if chosen is not None:
        keep, given = chosen.select(file.samples)
        table = table[keep].copy()
        for name in given:
            table[name] = np.where(given[name] != "", given[name], table.get(name, ""))
    return table.assign(patient=named_patients(table)), keep
