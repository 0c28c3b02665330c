"""Labelled studies, from an index or from a pair of files."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from dr_models.benchmark.store import digest
from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.patients import PATIENT_COLUMNS, find_patients, named_patients
from dr_models.data.readers import ExpressionFile
from dr_models.data.scale import to_log2
from dr_models.data.tables import SampleRows, match_samples, read_table, with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


class Unlabelled(UserError):
    """An index may list such studies; they are passed over."""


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
class Problem:
    """Why something could not be scored."""

    study: str
    scope: str
    message: str


@dataclass
class Collection:
    studies: list[LabelledStudy] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    """How to read expression files, as for `dr-models prepare`, and their labels."""

    probes: Path | None = None
    orientation: str | None = None
    scale: str = "auto"
    label: str = "label"  # the column that holds the classes
    classes: Sequence[str] = ()  # the two to compare, where it holds more


_AS_FOUND = Reading()


def read_labelled(
    expression: Path,
    labels: Path | None = None,
    reading: Reading = _AS_FOUND,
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
    table = _labels_inside(file, reading.label) if table is None else table
    if reading.classes:
        table = _with_classes(table, reading.classes, labels or expression)
    study = label_study(file, reading.scale, table, labels or expression, name, pair_id, reading.label)
    read_again = partial(read_labelled, expression, labels, reading, name, pair_id)
    return replace(study, read_again=read_again) if file.has_choices else study


def read_label_table(labels: Path, column: str = "label") -> pd.DataFrame:
    table = read_table(labels, ["sample", column])
    if column in table:  # a CLS file has only `label`
        table["label"] = table[column]
    if (table["label"] == "").all():
        raise Unlabelled(f"{labels} has no labels. Fill its column '{column}' with the names of two classes.")
    return table


def _labels_inside(file: ExpressionFile, column: str) -> pd.DataFrame:
    table = file.study().setting_apart([column]).annotations
    if column not in table or (table[column] == "").all():
        filled = table.columns[(table != "").any()]
        raise UserError(
            f"{file.path} has no annotation '{column}' (it has: {examples(filled, 20) or 'none'}). "
            "Name the one that holds the classes with label=NAME, or give labels=FILE."
        )
    return pd.DataFrame({"sample": table.index, "label": table[column].to_numpy()}, dtype=object)


def _with_classes(table: pd.DataFrame, classes: Sequence[str], path: Path) -> pd.DataFrame:
    labels, wanted = table["label"].str.casefold(), {name.casefold() for name in classes}
    if len(wanted) != 2 or not wanted <= set(labels):
        raise UserError(
            f"classes is {examples(classes)}. Name two of the labels in {path}: "
            f"{examples(filter(None, table['label'].unique()), 10)}."
        )
    return table.assign(label=table["label"].where(labels.isin(wanted), ""))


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
    patients = find_patients(frame, inside.mask(listed != "", listed))
    sizes = " and ".join(f"{count} {label}" for label, count in zip(classes, np.bincount(y), strict=True))
    log.info("%s: %s from %d patients, %d genes.", name, sizes, patients.max() + 1, frame.shape[1])
    return LabelledStudy(name, frame, y, (classes[0], classes[1]), patients, pair_id, file.probes)


def read_index(index: Path, only: Sequence[str] = (), reading: Reading = _AS_FOUND) -> Collection:
    """The index's labelled studies, or those named in `only`. One that cannot be read becomes a Problem."""
    table = with_names(read_table(index, ["id"]), ["pair_id"])
    table = table[table["id"] != ""]
    if len(repeated := table["id"][table["id"].duplicated()]):
        raise UserError(f"{index} lists {examples(repeated)} more than once. Keep one row for each study.")
    if unknown := sorted(set(only) - set(table["id"])):
        raise UserError(f"only: {index} does not list {examples(unknown)}. It has {examples(table['id'])}.")
    pairs = table.get("pair_id", pd.Series(dtype=object)).str.casefold()
    if len(lone := pairs[(pairs != "") & ~pairs.duplicated(keep=False)]):
        log.warning("%s: only one study has the pair_id %s, so it is in no pair.", index, examples(lone))
    collection, unlabelled = Collection(), []
    for row in table[table["id"].isin(only or table["id"])].to_dict("records"):
        try:
            files = _study_files(index.parent, row["id"], reading.label)
            collection.studies.append(read_labelled(*files, reading, row["id"], row.get("pair_id", "")))
        except (UserError, OSError) as error:
            if isinstance(error, Unlabelled) and not only:
                unlabelled.append(row["id"])
            else:
                collection.problems.append(Problem(row["id"], "all", str(error)))
    if unlabelled:
        log.info("%d studies have no labels and are left out: %s", len(unlabelled), examples(unlabelled))
    return collection


def _study_files(folder: Path, study: str, column: str) -> tuple[Path, Path]:
    labels, name = folder / (study + SAMPLES_SUFFIX), Path(study).name
    found = sorted(file for file in labels.parent.iterdir() if study_id(file) == name and file.is_file())
    found = [file for file in found if file.suffix != ".cls"]
    if found and not (labels.is_file() and column in with_names(read_table(labels), [column])):
        raise Unlabelled(f"{labels} is absent or has no column '{column}'. Add the labels there.")
    if len(found) != 1:
        raise UserError(
            f"{folder} needs one expression file named {study}.<format>, and has "
            f"{examples(file.name for file in found) or 'none'}."
        )
    return found[0], labels


def keep_labelled(frame: pd.DataFrame, table: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples that have a label, and their rows of the table."""
    if path.suffix.lower() == ".cls":  # it names no samples, and goes by position
        table = match_samples(table, frame.index, path)
    rows = SampleRows(table["sample"], table, path).find(frame.index.astype(str))
    unmatched = table[(table["label"] != "") & ~table["sample"].isin(table["sample"].iloc[rows[rows >= 0]])]
    if (rows < 0).all():
        raise UserError(
            f"{path} names none of the expression file's samples ({examples(frame.index)}). "
            f"Its own are {examples(table['sample'])}. Use the same ids in both files."
        )
    if len(unmatched):
        log.warning(
            "%s: %d labelled samples have no expression values: %s",
            path,
            len(unmatched),
            examples(unmatched["sample"]),
        )
    labelled = (rows >= 0) & (table["label"].to_numpy()[rows] != "")
    return frame[labelled], table.iloc[rows[labelled]]
