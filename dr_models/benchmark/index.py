"""The studies that an index lists."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dr_models.benchmark.studies import AS_FOUND, LabelledStudy, Reading, read_labelled
from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.labels import Unlabelled
from dr_models.data.tables import read_table, with_names
from dr_models.errors import UserError, examples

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


def read_index(index: Path, only: Sequence[str] = (), reading: Reading = AS_FOUND) -> Collection:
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
