"""Labelled studies, from an index or from a pair of files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.benchmark.store import digest
from dr_models.data.readers import ExpressionFile
from dr_models.data.scale import to_log2
from dr_models.data.tables import SampleRows, match_samples, read_table, with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


class Unlabelled(UserError):
    """An index may list such studies; they are passed over."""


@dataclass(frozen=True, eq=False)
class LabelledStudy:
    id: str
    expression: pd.DataFrame  # the labelled samples, in log2
    y: np.ndarray  # positions in `classes`
    classes: tuple[str, str]  # in alphabetical order
    patients: np.ndarray  # an integer code for each sample
    pair_id: str = ""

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
    """How to read expression files; the same options as for `dr-models prepare`."""

    probes: Path | None = None
    orientation: str | None = None
    scale: str = "auto"


_AS_FOUND = Reading()


def read_labelled(
    expression: Path, labels: Path, reading: Reading = _AS_FOUND, name: str = "", pair_id: str = ""
) -> LabelledStudy:
    """`labels` has the columns `sample`, `label` and optionally `patient`, with rows in any order."""
    table = read_label_table(labels)
    file = ExpressionFile(expression, reading.probes, reading.orientation)
    return label_study(file, reading.scale, table, labels, name, pair_id)


def read_label_table(labels: Path) -> pd.DataFrame:
    table = with_names(read_table(labels, ["sample", "label"]), ["patient"])
    if (table["label"] == "").all():
        raise Unlabelled(f"{labels} has no labels. Fill its column 'label' with the names of two classes.")
    return table


def label_study(
    file: ExpressionFile, scale: str, table: pd.DataFrame, labels: Path, name: str = "", pair_id: str = ""
) -> LabelledStudy:
    """`table` is what `read_label_table` found in `labels`."""
    expression = file.path
    frame, table = keep_labelled(to_log2(file.read(), scale, str(expression)), table, labels)
    if np.isinf(frame.to_numpy()).any():
        raise UserError(f"{expression} has infinite values. Leave such cells empty, or add 1 before the log.")
    frame = frame.loc[:, frame.notna().mean() >= 0.5].astype(np.float32)
    if frame.empty:
        raise UserError(f"{expression}: no gene is measured in half of the labelled samples. Check the file.")
    _, first, y = np.unique(table["label"].str.casefold(), return_index=True, return_inverse=True)
    classes = tuple(table["label"].iloc[first])
    if len(classes) != 2:
        raise UserError(
            f"{labels}: the samples have {len(classes)} different label(s) ({examples(classes)}), and "
            "a classifier needs exactly two. Leave the label empty for a sample that is in neither class."
        )
    name = name or expression.name.removesuffix(".gz").rsplit(".", 1)[0]
    sizes = " and ".join(f"{count} {label}" for label, count in zip(classes, np.bincount(y), strict=True))
    log.info("%s: %s, %d genes.", name, sizes, frame.shape[1])
    return LabelledStudy(name, frame, y, (classes[0], classes[1]), _patient_codes(table), pair_id)


def read_index(index: Path, only: Sequence[str] = (), reading: Reading = _AS_FOUND) -> Collection:
    """The index's labelled studies, or those named in `only`. One that cannot be read becomes a Problem."""
    table = with_names(read_table(index, ["id"]), ["pair_id"])
    table = table[table["id"] != ""]
    if len(repeated := table["id"][table["id"].duplicated()]):
        raise UserError(f"{index} lists {examples(repeated)} more than once. Keep one row for each study.")
    if unknown := sorted(set(only) - set(table["id"])):
        raise UserError(f"only: {index} does not list {examples(unknown)}. It has {examples(table['id'])}.")
    collection, unlabelled = Collection(), []
    for row in table[table["id"].isin(only or table["id"])].to_dict("records"):
        try:
            files = _study_files(index.parent, row["id"])
            collection.studies.append(read_labelled(*files, reading, row["id"], row.get("pair_id", "")))
        except (UserError, OSError) as error:
            if isinstance(error, Unlabelled) and not only:
                unlabelled.append(row["id"])
            else:
                collection.problems.append(Problem(row["id"], "all", str(error)))
    if unlabelled:
        log.info("%d studies have no labels and are left out: %s", len(unlabelled), examples(unlabelled))
    return collection


def _study_files(folder: Path, study: str) -> tuple[Path, Path]:
    labels = folder / f"{study}.samples.tsv"
    found = sorted(
        file
        for file in labels.parent.iterdir()
        if file.name.removesuffix(".gz").rsplit(".", 1)[0] == Path(study).name and file.suffix != ".cls"
    )
    if found and not (labels.is_file() and "label" in with_names(read_table(labels), ["label"])):
        raise Unlabelled(f"{labels} is absent or has no column 'label'. Add the labels there.")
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


def _patient_codes(table: pd.DataFrame) -> np.ndarray:
    """A sample without a patient is taken to be a patient of its own."""
    names = table["patient"].str.casefold() if "patient" in table else [""] * len(table)
    return pd.factorize(np.array([name or row for row, name in enumerate(names)], dtype=object))[0]
