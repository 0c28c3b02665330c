"""An index of studies: where each one's file lies, its group, and its labels in that group."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from dr_models.data.accessions import series_accession
from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.labels import Unlabelled
from dr_models.data.options import StudyOptions
from dr_models.data.tables import read_table, with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

GROUP_LABELS = "group_labels.tsv"
GROUP_MARK = ":"  # between a study's id and its group's, where it is in several


@dataclass(frozen=True)
class Entry:
    """One row of an index."""

    id: str
    pair_id: str
    name: str  # unique in the index
    folder: Path
    labels: pd.Series | None  # by sample, where the group has labels of its own

    def locate(self, options: StudyOptions) -> tuple[Path, StudyOptions]:
        """The study's file or folder of samples, and how to read it. One without labels is not read."""
        samples, name = self.folder / (self.id + SAMPLES_SUFFIX), Path(self.id).name
        found = sorted(
            path for path in samples.parent.iterdir() if study_id(path) == name and path.suffix != ".cls"
        )
        found = [path for path in found if path.is_file()] or found
        if not found and series_accession(self.id):
            found = [Path(self.id)]
            options = replace(options, labels=samples) if samples.is_file() else options
        if len(found) != 1:
            raise UserError(
                f"{self.folder} needs one expression file named {self.id}.<format>, and has "
                f"{examples(file.name for file in found) or 'none'}."
            )
        column = options.label or "label"
        table = with_names(read_table(samples, expected=[column]), [column]) if samples.is_file() else None
        if self.labels is not None and column == "label":
            others = [] if table is None else table.get("sample", [])  # which are in no class of this group
            labels = self.labels.reindex(self.labels.index.union(others), fill_value="")
            return found[0], replace(options, labels=labels)
        if table is not None and (column not in table or (table[column] == "").all()):
            raise Unlabelled(f"{samples} has no labels in a column '{column}'. Add them there.")
        return found[0], options


def list_entries(index: Path) -> list[Entry]:
    table = with_names(read_table(index, ["id"]), ["pair_id", "folder"])
    table = table[table["id"] != ""].reindex(columns=["id", "pair_id", "folder"], fill_value="")
    groups = table["pair_id"].astype(str).str.casefold()
    if len(repeated := table["id"][table[["id"]].assign(group=groups).duplicated()]):
        raise UserError(
            f"{index} lists {examples(repeated)} more than once. Keep one row for each study and pair_id."
        )
    if len(lone := groups[(groups != "") & ~groups.duplicated(keep=False)]):
        log.warning("%s: only one study has the pair_id %s, so it is in no pair.", index, examples(lone))
    labels, in_several = _group_labels(index.with_name(GROUP_LABELS)), table["id"].duplicated(keep=False)
    return [
        Entry(
            study,
            group,
            f"{study}{GROUP_MARK}{group}" if is_repeated and group else study,
            _folder(index.absolute().parent if folder else index.parent, folder),
            labels.get((group.casefold(), study)),
        )
        for (study, group, folder), is_repeated in zip(table.to_numpy(), in_several, strict=True)
    ]


def _folder(home: Path, name: str) -> Path:
    """A folder inside the index's, or else beside it."""
    return home / name if (home / name).is_dir() else home.parent / name


def _group_labels(path: Path) -> dict[tuple[str, str], pd.Series]:
    if not path.is_file():
        return {}
    table = read_table(path, ["pair_id", "id", "sample", "label"])
    table["pair_id"] = table["pair_id"].str.casefold()
    if len(repeated := table["sample"][table.duplicated(["pair_id", "id", "sample"])]):
        raise UserError(f"{path} labels {examples(repeated)} twice in one group. Keep one row for each.")
    return {key: rows.set_index("sample")["label"] for key, rows in table.groupby(["pair_id", "id"])}
