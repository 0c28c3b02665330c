"""The studies that an index lists."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dr_models.data.labels import Unlabelled
from dr_models.data.options import StudyOptions
from dr_models.errors import UserError, examples
from dr_models.phenotype.index import list_entries
from dr_models.phenotype.studies import LabelledStudy, OutcomeOptions, read_labelled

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


def read_index(
    index: Path,
    only: Sequence[str] = (),
    options: StudyOptions | None = None,
    wanted: OutcomeOptions | None = None,
) -> Collection:
    """The index's labelled studies, or the studies and groups in `only`. An unreadable one is a Problem."""
    entries = list_entries(index)
    names = {entry.name: {entry.name, entry.id, entry.pair_id} for entry in entries}
    if unknown := sorted(set(only).difference(*names.values())):
        raise UserError(f"only: {index} does not list {examples(unknown)}. It has {examples(names)}.")
    collection, unlabelled = Collection(), []
    for entry in (entry for entry in entries if not only or names[entry.name] & set(only)):
        try:
            source, reading = entry.locate(options or StudyOptions())
            collection.studies.append(
                read_labelled(source, reading, entry.name, entry.pair_id, wanted=wanted)
            )
        except (UserError, OSError) as error:
            if isinstance(error, Unlabelled) and not only:
                unlabelled.append(entry.name)
            else:
                collection.problems.append(Problem(entry.name, "all", str(error)))
    if unlabelled:
        log.info("%d studies have no labels and are left out: %s", len(unlabelled), examples(unlabelled))
    return collection
