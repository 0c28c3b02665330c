"""How to read a study: the options that `load_study` and every command share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

from dr_models.errors import UserError, examples


@dataclass(frozen=True)
class StudyOptions:
    """`load_study` explains each."""

    labels: Any = None  # a Path, or labels in memory
    label: str | None = None
    classes: tuple[str, ...] = ()
    merge: Mapping[str, str] = field(default_factory=dict)
    patient: str | None = None
    probes: Path | None = None
    scale: str = "auto"
    orientation: str | None = None
    single_cell: bool = False

    @classmethod
    def of(
        cls,
        labels: Any = None,
        label: str | None = None,
        classes: Sequence[object] | str | None = (),
        merge: Mapping[Any, Any] | Sequence[str] | str | None = (),
        patient: str | None = None,
        probes: str | PathLike[str] | None = None,
        scale: str = "auto",
        orientation: str | None = None,
        single_cell: bool = False,
    ) -> "StudyOptions":
        """From any form in which users give them: paths as text, "A,B" for classes, "old=new" to merge."""
        names = (
            str(classes).split(",") if isinstance(classes, str | int) else () if classes is None else classes
        )
        return cls(
            Path(labels).expanduser() if isinstance(labels, str | PathLike) else labels,
            None if label is None else str(label),
            tuple(str(name).strip() for name in names),
            _renamings(merge or ()),
            None if patient is None else str(patient),
            None if probes is None else Path(probes).expanduser(),
            str(scale),
            None if orientation is None else str(orientation),
            single_cell,
        )

    @property
    def files(self) -> list[Path]:
        """The files that these options name."""
        return [path for path in (self.labels, self.probes) if isinstance(path, Path)]


def take_options(keywords: dict[str, Any], others: Sequence[str] = ()) -> StudyOptions:
    """Take these options out of a function's keywords. Any that are left must be among the `others`."""
    names = [each.name for each in fields(StudyOptions)]
    options = StudyOptions.of(**{name: keywords.pop(name) for name in names if name in keywords})
    if unknown := [name for name in keywords if name not in others]:
        raise UserError(
            f"There is no setting {examples(unknown)}. Choose from {', '.join([*others, *names])}."
        )
    return options


def _renamings(merge: Mapping[Any, Any] | Sequence[str] | str) -> dict[str, str]:
    if isinstance(merge, Mapping):
        return {str(old): str(new) for old, new in merge.items()}
    pairs = [str(item).partition("=") for item in ([merge] if isinstance(merge, str) else merge)]
    if wrong := [old + mark + new for old, mark, new in pairs if not (old.strip() and new.strip())]:
        raise UserError(
            f"--merge is '{wrong[0]}'. Give a label and its new name, as in --merge tumor=tumour."
        )
    return {old.strip(): new.strip() for old, _, new in pairs}
