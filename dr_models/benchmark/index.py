"""The studies that an index lists."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.labels import Unlabelled
from dr_models.data.options import StudyOptions
from dr_models.data.tables import read_table, with_names
from dr_models.errors import UserError, examples
from dr_models.phenotype.studies import LabelledStudy, read_labelled

log = logging.getLogger(__name__)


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


def read_index(index: Path, only: Sequence[str] = (), options: StudyOptions | None = None) -> Collection:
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
    collection, unlabelled, options = Collection(), [], options or StudyOptions()
    for row in table[table["id"].isin(only or table["id"])].to_dict("records"):
        try:
            source = _study_source(index.parent, row["id"], options.label or "label")
            collection.studies.append(read_labelled(source, options, row["id"], row.get("pair_id", "")))
        except (UserError, OSError) as error:
            if isinstance(error, Unlabelled) and not only:
                unlabelled.append(row["id"])
            else:
                collection.problems.append(Problem(row["id"], "all", str(error)))
    if unlabelled:
        log.info("%d studies have no labels and are left out: %s", len(unlabelled), examples(unlabelled))
    return collection


def _study_source(folder: Path, study: str, column: str) -> Path:
    """A study's file, or its folder of samples. One whose table has no labels is not worth reading."""
    labels, name = folder / (study + SAMPLES_SUFFIX), Path(study).name
    found = sorted(
        path for path in labels.parent.iterdir() if study_id(path) == name and path.suffix != ".cls"
    )
    found = [path for path in found if path.is_file()] or found
    if found and labels.is_file():
        table = with_names(read_table(labels, expected=[column]), [column])
        if column not in table or (table[column] == "").all():
            raise Unlabelled(f"{labels} has no labels in a column '{column}'. Add them there.")
    if len(found) != 1:
        raise UserError(
            f"{folder} needs one expression file named {study}.<format>, and has "
            f"{examples(file.name for file in found) or 'none'}."
        )
    return found[0]
