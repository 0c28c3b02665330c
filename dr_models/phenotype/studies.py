"""A study with an outcome, as the models take it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from dr_models import checks
from dr_models.data.covariates import as_numbers, is_measurement, is_unknown
from dr_models.data.labels import one_spelling
from dr_models.data.options import StudyOptions
from dr_models.data.sources import Source
from dr_models.data.study import Study, StudyReader, Trained
from dr_models.errors import UserError, errors_in, examples
from dr_models.phenotype.cohorts import Cohorts, find_cohorts
from dr_models.phenotype.labels import Labels
from dr_models.report.sentences import listed
from dr_models.storage.cache import digest

log = logging.getLogger(__name__)

CLASSES, CONTINUOUS = "classes", "continuous"


@dataclass(frozen=True)
class OutcomeOptions:
    """How to understand a study's annotations."""

    outcome: str = "auto"
    cohort: str | None = None  # the column of studies or batches, or "none"; by default it is looked for
    adjust: Sequence[str] = ()

    def __post_init__(self) -> None:
        checks.choice("outcome", self.outcome, ("auto", CLASSES, CONTINUOUS))

    @property
    def columns(self) -> list[str]:
        """The annotations that a study must have."""
        return [*self.adjust, *([] if self.cohort in (None, "none") else [str(self.cohort)])]


@dataclass(frozen=True, eq=False)
class LabelledStudy:
    id: str
    expression: pd.DataFrame  # the labelled samples, in log2
    y: np.ndarray  # positions in `classes`, or the values of a continuous outcome as floats
    classes: tuple[str, ...]  # in alphabetical order; none for a continuous outcome
    patients: np.ndarray  # an integer code for each sample
    pair_id: str = ""
    probes: dict[str, str] = field(default_factory=dict)  # gene -> probe, where they were mapped
    read_again: "Callable[[Trained], LabelledStudy] | None" = None  # if its file leaves a choice of ids
    patient_ids: frozenset[str] = frozenset()  # those that would name the same patient in another study
    annotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    cohorts: Cohorts | None = None  # where it joins several studies or batches

    @property
    def genes(self) -> Sequence[str]:
        return self.expression.columns.tolist()

    @property
    def labels(self) -> Labels:
        return Labels(self.y, self.patients, self.cohorts.codes if self.cohorts else None)

    def as_read_for(self, trained: Trained) -> "LabelledStudy":
        other = self.read_again(trained) if self.read_again else self
        return self if other.expression_key == self.expression_key else other

    @cached_property
    def expression_key(self) -> str:
        return digest(
            self.expression.to_numpy(), self.expression.shape, list(map(str, self.expression.columns))
        )


def read_labelled(
    source: Source,
    options: StudyOptions,
    name: str = "",
    pair_id: str = "",
    trained: Trained | None = None,
    *,
    wanted: OutcomeOptions | None = None,
) -> LabelledStudy:
    """The samples that have a label, and the genes that at least half of them have."""
    wanted = wanted or OutcomeOptions()
    reader = StudyReader(source, options, trained, wanted.columns)
    keep_labelled(reader)
    again = partial(read_labelled, source, options, name or reader.name, pair_id, wanted=wanted)
    study = reader.load()
    with errors_in(reader.described_by):
        return as_labelled(study, options, wanted, name, pair_id, again if reader.file.has_choices else None)


def keep_labelled(reader: StudyReader) -> None:
    """Leave out the samples without a label. "unknown" is a class only if asked for, or as one of two."""
    reader.keep(reader.labels != "")
    unknown = is_unknown(reader.labels)
    if unknown.any() and not reader.options.classes and reader.labels[~unknown].nunique() > 1:
        names = examples(reader.labels[unknown].unique())
        log.info("%s: left out for the label %s: %d.", reader.name, names, unknown.sum())
        reader.keep(~unknown)


def as_labelled(
    study: Study,
    options: StudyOptions,
    wanted: OutcomeOptions,
    name: str = "",
    pair_id: str = "",
    read_again: Callable[[Trained], LabelledStudy] | None = None,
) -> LabelledStudy:
    """From a study whose samples all have a label."""
    name, frame, annotations = name or study.name, study.expression, study.annotations
    y, classes = _read_outcome(annotations["label"], CLASSES if options.classes else wanted.outcome, name)
    if not (known := ~np.isnan(y)).all():
        frame, annotations, y = frame[known], annotations[known], y[known]
    is_measured = (~np.isnan(frame.to_numpy())).mean(0) >= 0.5
    frame = (frame if is_measured.all() else frame.loc[:, is_measured]).astype(np.float32)
    if frame.empty:
        raise UserError("no gene is measured in half of the labelled samples. Check the file.")
    patients = pd.factorize(study.patients[known])[0]
    cohorts = find_cohorts(annotations, Labels(y, patients), wanted.cohort)
    sizes = listed(f"{np.sum(y == at)} {label}" for at, label in enumerate(classes))
    outcome = sizes or f"a continuous outcome of {y.min():g} to {y.max():g} in {len(y)} samples"
    log.info("%s: %s from %d patients, %d genes.", name, outcome, patients.max() + 1, frame.shape[1])
    return LabelledStudy(
        name,
        frame,
        y,
        classes,
        patients,
        pair_id,
        study.probes,
        read_again,
        study.distinctive_patients,
        annotations,
        cohorts,
    )


def _read_outcome(labels: pd.Series, outcome: str, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """`y`, with NaN where a value is unknown, and the classes."""
    values = None if outcome == CLASSES else as_numbers(labels)
    if values is None and outcome == CONTINUOUS:
        raise UserError(
            f"a continuous outcome needs numbers, and the labels are {examples(labels.unique())}."
        )
    if values is not None and (outcome == CONTINUOUS or is_measurement(values)):
        if len(np.unique(values[~np.isnan(values)])) < 2:
            raise UserError("the outcome is the same in every sample. Name another column with --label.")
        return values, ()
    labels = one_spelling(labels, {}, name)
    _, first, y = np.unique(labels.str.casefold(), return_index=True, return_inverse=True)
    classes = tuple(labels.iloc[first])
    if len(classes) < 2:
        raise UserError(
            f"the samples have only the label {examples(classes)}, and a classifier needs at least two. "
            "Name another column with --label."
        )
    return y, classes
