"""`dr-models prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from dr_models.cli.options import Orientation, Output, Overwrite, Probes, Scale, ScaleChoice


def prepare(
    output: Output,
    inputs: Annotated[list[Path] | None, typer.Argument(help="Expression files, or manifests.")] = None,
    manifest: Annotated[
        Path | None, typer.Option(help="A table of inputs: path, and optionally study, probes, scale.")
    ] = None,
    genes: Annotated[Path | None, typer.Option(help="Keep these genes, listed one to a line.")] = None,
    min_share: Annotated[
        float, typer.Option(min=0, max=1, help="Without --genes, keep the genes of this share of studies.")
    ] = 0.8,
    samples: Annotated[
        Path | None, typer.Option(help="The samples to keep: sample, and optionally study, patient, keep.")
    ] = None,
    probes: Probes = None,
    orientation: Orientation = None,
    scale: Scale = ScaleChoice.AUTO,
    append: Annotated[bool, typer.Option("--append", help="Add to the output, keeping its genes.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Join expression studies into one compendium, with a quality report.

    \b
    Examples:
      dr-models prepare studies/*.h5 -o compendium.h5
      dr-models prepare GSE*_series_matrix.txt.gz --probes GPL96.txt.gz -o compendium.h5
    """
    from dr_models.data.prepare import build

    build.prepare(
        [*(inputs or []), *([manifest] if manifest else [])],
        output,
        genes=genes,
        samples=samples,
        probes=probes,
        orientation=orientation,
        scale=scale,
        min_share=min_share,
        append=append,
        overwrite=overwrite,
    )
