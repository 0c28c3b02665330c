"""Reading every input once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from tqdm import tqdm

from dr_models.compendium.prepare.inputs import Input, SampleTable
from dr_models.compendium.prepare.spool import Spool
from dr_models.data import hgnc
from dr_models.data.genes import species_error
from dr_models.data.patients import named_patients, within
from dr_models.data.probes import add_choices
from dr_models.data.readers import ExpressionFile
from dr_models.data.scale import KNOWN_SCALE, looks_shrunk, top_level
from dr_models.data.study import StudyReader

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputSummary:
    path: str
    rows: slice  # of the gathered samples
    n_samples: int  # in the file
    n_single_cells: int  # of those, left out
    n_genes: int
    scale: str
    example_genes: list[str]
    top_level: float  # of its first samples, in log2
    is_shrunk: bool  # whether they may be ln or log10


@dataclass
class Gathered:
    """The samples read so far: their values are in the spool."""

    spool: Spool
    genes: Sequence[str]  # those that the compendium is to have, if they are known
    n_inputs: int
    tables: list[pd.DataFrame] = field(default_factory=list)  # the samples of each input
    inputs: list[InputSummary] = field(default_factory=list)
    probes: dict[str, str] = field(default_factory=dict)
    example_samples: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    # By whether it is an animal's: an input and its genes.
    _species: dict[bool, tuple[str, list[str]]] = field(default_factory=dict)

    def add(self, item: Input, chosen: SampleTable | None, progress: tqdm) -> None:
        """Read one input, and move the progress bar on by one in all."""
        reader = StudyReader(item.source, item.options, self, one_of_many=self.n_inputs > 1)
        file = reader.file
        self._check_species(file)
        table = _describe(reader, item, chosen)
        studies, done, top, is_shrunk = table["study"].to_numpy(object), 0, np.nan, False
        for block in reader.blocks():
            if not done:
                top = top_level(block.to_numpy())
                is_shrunk = KNOWN_SCALE not in block.attrs and looks_shrunk(block.to_numpy())
            self.spool.add(block, studies[done : done + len(block)])
            done += len(block)
            progress.update(len(block) / len(table))
        progress.n = len(self.inputs) + 1

        start = self.inputs[-1].rows.stop if self.inputs else 0
        sizes = len(file.samples), reader.n_single_cells, len(file.genes)
        rows, scale = slice(start, start + len(table)), file.scale if len(table) else ""
        self.inputs.append(
            InputSummary(str(reader.path), rows, *sizes, scale, list(file.genes[:3]), top, is_shrunk)
        )
        self.tables.append(table)
        self.example_samples = list(file.samples[:3])
        self.renamed |= file.renamed
        add_choices(self.probes, file.probes)

    def _check_species(self, file: ExpressionFile) -> None:
        genes = file.genes.tolist()
        if file.is_animal or hgnc.is_human(genes):
            self._species.setdefault(file.is_animal, (str(file.path), genes))
        if len(self._species) > 1:
            raise species_error(*self._species[True], self._species[False][1])


def _describe(reader: StudyReader, item: Input, chosen: SampleTable | None) -> pd.DataFrame:
    """The table of the samples to keep; the reader leaves out the others."""
    given = pd.DataFrame()
    if chosen is not None:
        keep, given = chosen.select(reader.samples)
        reader.keep(keep)
    table = reader.annotations.copy()
    if item.study or "study" not in table:
        table["study"] = item.study
    table["study"] = table["study"].mask(table["study"] == "", item.name or reader.name)
    for name in given:
        table[name] = np.where(given[name] != "", given[name], table.get(name, ""))
    patients = named_patients(table, item.options.patient)
    if table["study"].nunique() > 1 and not (reader.file.is_collection or "study" in given):
        patients = within(patients, item.name or reader.name)
    return table.assign(sample=table.index, patient=patients.to_numpy()).reset_index(drop=True)
