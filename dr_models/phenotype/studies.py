"""A study of two classes, as the classifiers take it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from dr_models.data.options import StudyOptions
from dr_models.data.sources import Source
from dr_models.data.study import StudyReader, Trained
from dr_models.errors import UserError, examples
from dr_models.storage.cache import digest

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LabelledStudy:
    id: str
    expression: pd.DataFrame  # the labelled samples, in log2
    y: np.ndarray  # positions in `classes`
    classes: tuple[str, str]  # in alphabetical order
    patients: np.ndarray  # an integer code for each sample
    pair_id: str = ""
    probes: dict[str, str] = field(default_factory=dict)  # gene -> probe, where they were mapped
    read_again: "Callable[[Trained], LabelledStudy] | None" = None  # if its file leaves a choice of ids
    patient_ids: frozenset[str] = frozenset()  # those that would name the same patient in another study

    @property
    def genes(self) -> Sequence[str]:
        return self.expression.columns.tolist()

    def as_read_for(self, trained: Trained) -> "LabelledStudy":
        other = self.read_again(trained) if self.read_again else self
        return self if other.expression_key == self.expression_key else other

    @cached_property
    def expression_key(self) -> str:
        return digest(
            self.expression.to_numpy(), self.expression.shape, list(map(str, self.expression.columns))
        )


def read_labelled(
    source: Source, options: StudyOptions, name: str = "", pair_id: str = "", trained: Trained | None = None
) -> LabelledStudy:
    """The samples that have a label, and the genes that at least half of them have."""
    reader = StudyReader(source, options, trained)
    reader.keep(reader.labels != "")
    _, first, y = np.unique(reader.labels.str.casefold(), return_index=True, return_inverse=True)
    classes = tuple(reader.labels.iloc[first])
    if len(classes) != 2:
        raise UserError(
            f"{reader.described_by}: the samples have {len(classes)} different label(s) "
            f"({examples(classes, 10)}), and a classifier needs exactly two. Choose two with --classes A,B, "
            "join two spellings with --merge, or name another column with --label."
        )
    study = reader.load()
    frame = study.expression.loc[:, study.expression.notna().mean() >= 0.5].astype(np.float32)
    if frame.empty:
        raise UserError(
            f"{reader.path}: no gene is measured in half of the labelled samples. Check the file."
        )
    name, patients = name or study.name, pd.factorize(study.patients)[0]
    sizes = " and ".join(f"{count} {label}" for label, count in zip(classes, np.bincount(y), strict=True))
    log.info("%s: %s from %d patients, %d genes.", name, sizes, patients.max() + 1, frame.shape[1])
    read_again = partial(read_labelled, source, options, name, pair_id) if reader.file.has_choices else None
    return LabelledStudy(
        name,
        frame,
        y,
        (classes[0], classes[1]),
        patients,
        pair_id,
        study.probes,
        read_again,
        study.distinctive_patients,
    )
