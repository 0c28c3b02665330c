"""Options that several commands share. The choices are text enums, so they pass on as plain strings."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class OrientationChoice(StrEnum):
    SAMPLES_IN_ROWS = "samples-in-rows"
    GENES_IN_ROWS = "genes-in-rows"


class ScaleChoice(StrEnum):
    AUTO = "auto"
    LOG2 = "log2"
    LINEAR = "linear"
    COUNTS = "counts"
    LN = "ln"
    LOG10 = "log10"


Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Probes = Annotated[
    Path | None,
    typer.Option(
        "--probes",
        help="Maps probes, Ensembl or Entrez ids to genes: a GEO platform, an .annot file or two columns.",
    ),
]
Orientation = Annotated[
    OrientationChoice | None,
    typer.Option("--orientation", help="What the rows are, where the file does not settle it."),
]
# Default it to ScaleChoice.AUTO.
Scale = Annotated[ScaleChoice, typer.Option("--scale", help="What the values are; all are brought to log2.")]
