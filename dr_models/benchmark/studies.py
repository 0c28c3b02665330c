"""One study with its labels and patients."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from dr_models.benchmark.store import digest
from dr_models.data.annotations import study_id
from dr_models.data.labels import keep_labelled, labels_inside, read_label_table, with_classes
from dr_models.data.patients import PATIENT_COLUMNS, distinctive, find_patients, named_patients
from dr_models.data.readers import ExpressionFile
from dr_models.data.scale import to_log2
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


class Trained(Protocol):
    """An encoder or a training study, whose genes and probes another study should be read with."""

    @property
    def genes(self) -> Sequence[str]: ...

    @property
    def probes(self) -> dict[str, str]: ...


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
        return digest(self.expression.to_numpy(), list(map(str, self.expression.columns)))


@dataclass(frozen=True)
class Reading:
    """How to read expression files, as for `dr-models prepare`, and their labels."""

    probes: Path | None = None
    orientation: str | None = None
    scale: str = "auto"
    label: str = "label"  # the column that holds the classes
    classes: Sequence[str] = ()  # the two to compare, where it holds more


AS_FOUND = Reading()


def read_labelled(
    expression: Path,
    labels: Path | None = None,
    reading: Reading = AS_FOUND,
    name: str = "",
    pair_id: str = "",
    trained: Trained | None = None,
) -> LabelledStudy:
    """`labels` has the columns `sample`, `label` and optionally `patient`, with rows in any order.

    Without it, the labels are among the expression file's own annotations.
    """
    table = read_label_table(labels, reading.label) if labels else None
    expected = (trained.genes, trained.probes) if trained else ()
    file = ExpressionFile(expression, reading.probes, reading.orientation, *expected)
    table = labels_inside(file, reading.label) if table is None else table
    if reading.classes:
        table = with_classes(table, reading.classes, labels or expression)
    study = label_study(file, reading.scale, table, labels or expression, name, pair_id, reading.label)
    read_again = partial(read_labelled, expression, labels, reading, name, pair_id)
    return replace(study, read_again=read_again) if file.has_choices else study


def label_study(
    file: ExpressionFile,
    scale: str,
    table: pd.DataFrame,
    labels: Path,
    name: str = "",
    pair_id: str = "",
    column: str = "label",
) -> LabelledStudy:
    """`table` is what `read_label_table` found in that `column` of `labels`."""
    expression, study = file.path, file.study().setting_apart([column, *PATIENT_COLUMNS])
    frame, table = keep_labelled(to_log2(study.expression, scale, str(expression)), table, labels)
    frame = frame.loc[:, frame.notna().mean() >= 0.5].astype(np.float32)
    if frame.empty:
        raise UserError(f"{expression}: no gene is measured in half of the labelled samples. Check the file.")
    _, first, y = np.unique(table["label"].str.casefold(), return_index=True, return_inverse=True)
    classes = tuple(table["label"].iloc[first])
    if len(classes) != 2:
        raise UserError(
            f"{labels}: the samples have {len(classes)} different label(s) ({examples(classes)}), and "
            "a classifier needs exactly two. Leave the label empty for a sample that is in neither class, or "
            "give the benchmark classes=[A,B]."
        )
    name = name or study_id(expression)
    listed = named_patients(table).to_numpy()
    inside = named_patients(study.annotations)[study.annotations.index.isin(frame.index)]
    named = inside.mask(listed != "", listed).str.casefold()
    patients, ids = find_patients(frame, named), distinctive(named)
    sizes = " and ".join(f"{count} {label}" for label, count in zip(classes, np.bincount(y), strict=True))
    log.info("%s: %s from %d patients, %d genes.", name, sizes, patients.max() + 1, frame.shape[1])
    return LabelledStudy(
        name, frame, y, (classes[0], classes[1]), patients, pair_id, file.probes, patient_ids=ids
    )
