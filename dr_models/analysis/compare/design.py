"""What is compared: groups or a continuous variable, covariates, and whose samples are whose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from dr_models.data.covariates import as_numbers, covariate_matrix, is_measurement, is_unknown
from dr_models.data.study import StudyReader
from dr_models.errors import UserError, examples

_MOST_GROUPS = 50
_CONTROL = re.compile(
    r"\b(control|ctrl|normal|healthy|untreated|vehicle|wild.?type|wt|baseline|before)\b", re.I
)


@dataclass(frozen=True)
class Design:
    """Its tables have a row for each sample that takes part."""

    variable: str
    labels: pd.Series  # a group's name, or a number
    groups: list[str]  # the reference first; none for a continuous variable
    covariates: pd.DataFrame
    adjusted_for: list[str]
    notes: list[str]

    @property
    def terms(self) -> pd.DataFrame:
        """The variable itself, or 0 and 1 for each group but the reference."""
        if not self.groups:
            return self.labels.to_frame()
        return pd.DataFrame({group: self.labels == group for group in self.groups[1:]}, dtype=float)


def read_design(reader: StudyReader, adjust: Sequence[str]) -> Design:
    """Also tells the reader to leave out the samples that lack a label or a covariate."""
    variable, adjust = reader.options.label or "label", list(adjust)
    notes: list[str] = []
    if variable in adjust:
        raise UserError(f"--adjust names '{variable}', which is what is compared. Leave it out there.")
    _keep(reader, ~is_unknown(reader.labels) | bool(reader.options.classes), variable, notes)
    numbers = None if reader.options.classes else as_numbers(reader.labels.rename(variable))
    values = pd.Series(numbers, reader.samples, float, variable)
    if is_continuous := is_measurement(numbers):
        _keep(reader, values.notna(), variable, notes)
    n_studies = len(set(reader.annotations.get("study", ())))
    if reader.file.is_collection and n_studies > 1 and "study" not in (*adjust, variable):
        adjust.append("study")
    known = covariate_matrix(reader.annotations, adjust, reader.described_by).notna().all(axis=1)
    _keep(reader, known, " or ".join(adjust), notes)
    groups = [] if is_continuous else _groups(reader, variable, notes)
    labels = (
        pd.Series(as_numbers(reader.labels), reader.samples, name=variable)
        if is_continuous
        else reader.labels
    )
    covariates = covariate_matrix(reader.annotations, adjust, reader.described_by)
    return Design(variable, labels, groups, covariates, adjust, notes)


def _keep(reader: StudyReader, is_known: pd.Series, what: str, notes: list[str]) -> None:
    if not is_known.any():
        raise UserError(f"{reader.described_by}: no sample has a value for {what}. Check the column.")
    if n_unknown := int((~is_known).sum()):
        notes.append(
            f"{n_unknown} samples without {what} are left out: {examples(reader.samples[~is_known])}."
        )
        reader.keep(is_known)


def _groups(reader: StudyReader, variable: str, notes: list[str]) -> list[str]:
    """In the order of --classes; or else with a group of controls first, and then by name."""
    sizes = reader.labels.value_counts()
    counted = examples((f"{name} ({size})" for name, size in sizes.items()), 10)
    listed = f"{reader.described_by}: '{variable}' has the groups {counted}."
    lone = sizes.index[sizes < 2]
    if (
        0 < len(lone) <= len(reader.samples) / 5
        and len(sizes) - len(lone) >= 2
        and not reader.options.classes
    ):
        notes.append(
            f"Groups of one sample are left out: {examples(lone)}. If that is another group's name spelt "
            "differently, join them with --merge."
        )
        reader.keep(~reader.labels.isin(lone))
        sizes = sizes.drop(lone)
    if len(sizes) < 2:
        raise UserError(f"{listed} A comparison needs two. Name another column with --label.")
    if sizes.min() < 2 or len(sizes) > _MOST_GROUPS:
        raise UserError(
            f"{listed} There may be {_MOST_GROUPS}, of at least 2 samples each. Choose some with --classes, "
            "join some with --merge, or name another column with --label."
        )
    if asked := [name.casefold() for name in reader.options.classes]:
        return sorted(sizes.index, key=lambda group: asked.index(group.casefold()))
    return sorted(
        sizes.index, key=lambda group: (not _CONTROL.search(group.replace("_", " ")), group.casefold())
    )
