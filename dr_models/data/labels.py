"""The table that gives each sample its class."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dr_models.data.readers import ExpressionFile
from dr_models.data.tables import SampleRows, match_samples, read_table
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


class Unlabelled(UserError):
    """An index may list such studies; they are passed over."""


def read_label_table(labels: Path, column: str = "label") -> pd.DataFrame:
    table = read_table(labels, ["sample", column])
    if column in table:  # a CLS file has only `label`
        table["label"] = table[column]
    if (table["label"] == "").all():
        raise Unlabelled(f"{labels} has no labels. Fill its column '{column}' with the names of two classes.")
    return table


def labels_inside(file: ExpressionFile, column: str) -> pd.DataFrame:
    table = file.study().setting_apart([column]).annotations
    if column not in table or (table[column] == "").all():
        filled = table.columns[(table != "").any()]
        raise UserError(
            f"{file.path} has no annotation '{column}' (it has: {examples(filled, 20) or 'none'}). "
            "Name the one that holds the classes with label=NAME, or give labels=FILE."
        )
    return pd.DataFrame({"sample": table.index, "label": table[column].to_numpy()}, dtype=object)


def with_classes(table: pd.DataFrame, classes: Sequence[str], path: Path) -> pd.DataFrame:
    labels, wanted = table["label"].str.casefold(), {name.casefold() for name in classes}
    if len(wanted) != 2 or not wanted <= set(labels):
        raise UserError(
            f"classes is {examples(classes)}. Name two of the labels in {path}: "
            f"{examples(filter(None, table['label'].unique()), 10)}."
        )
    return table.assign(label=table["label"].where(labels.isin(wanted), ""))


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
