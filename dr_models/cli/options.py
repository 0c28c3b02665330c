"""Options that several commands share. The choices are text enums, so they pass on as plain strings."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dr_models.data.options import StudyOptions


class OrientationChoice(StrEnum):
    SAMPLES_IN_ROWS = "samples-in-rows"
    GENES_IN_ROWS = "genes-in-rows"


class ScaleChoice(StrEnum):
    AUTO = "auto"
    LOG2 = "log2"
    LINEAR = "linear"
    COUNTS = "counts"
    NORMALISED = "normalised"
    LN = "ln"
    LOG10 = "log10"
    RATIOS = "ratios"


Output = Annotated[Path, Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Adjust = Annotated[str | None, Option("--adjust", help="Annotations to adjust for, as in age,sex.")]
StudyFiles = Annotated[
    list[Path], Argument(help="An expression file, a GEO accession, or a folder or files of one sample each.")
]

# For each field of StudyOptions: its type, its default and its help.
_STUDY_OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "labels": (
        Path | None,
        None,
        "A table about the samples or their patients. [also read: <study>.samples.tsv]",
    ),
    "label": (str | None, None, "The column or annotation that holds the classes. [default: label]"),
    "classes": (str | None, None, "Keep only the samples of these classes: A,B."),
    "merge": (list[str] | None, None, "Rename a class, as in tumor=tumour. May be repeated."),
    "patient": (
        str | None,
        None,
        "The column of patient ids, or none. [default: patient, subject, donor...]",
    ),
    "probes": (Path | None, None, "Maps probes or transcripts to genes: a GEO platform, or two columns."),
    "orientation": (OrientationChoice | None, None, "What the rows are, where the file does not settle it."),
    "scale": (ScaleChoice, ScaleChoice.AUTO, "What the values are; all are brought to log2."),
    "single_cell": (bool, False, "Keep the samples that ARCHS4 takes for single cells."),
}


def reads_study(**other_flags: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of `load_study`, which it receives as its parameter `options`.

    `other_flags` are further names for them, such as labels="--clinical".
    """

    def parameter(name: str, kind: Any, default: Any, text: str) -> inspect.Parameter:
        flags = [f"--{name.replace('_', '-')}", *filter(None, [other_flags.get(name)])]
        annotation = Annotated[kind, Option(*flags, help=text)]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(*arguments: Any, **keywords: Any) -> None:
            given = {name: keywords.pop(name) for name in _STUDY_OPTIONS if name in keywords}
            command(*arguments, **keywords, options=StudyOptions.of(**given))

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
        parameters = [*own, *(parameter(name, *rest) for name, rest in _STUDY_OPTIONS.items())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
