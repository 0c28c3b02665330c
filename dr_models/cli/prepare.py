"""`dr-models prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from dr_models.cli.options import Output, Overwrite, reads_study
from dr_models.data.options import StudyOptions


@reads_study()
def prepare(
    output: Output,
    inputs: Annotated[
        list[Path] | None, typer.Argument(help="Expression files, folders or manifests.")
    ] = None,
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
    mix_scales: Annotated[
        bool, typer.Option("--mix-scales", help="Allow ratios, ln or log10 values beside log2 intensities.")
    ] = False,
    append: Annotated[bool, typer.Option("--append", help="Add to the output, keeping its genes.")] = False,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Join expression studies into one compendium, with a quality report.

    \b
    Examples:
      dr-models prepare studies/*.h5 -o compendium.h5
      dr-models prepare GSE*_series_matrix.txt.gz --probes GPL96.txt.gz -o compendium.h5
    """
    from dr_models.compendium.prepare.build import prepare_compendium

    prepare_compendium(
        [*(inputs or []), *([manifest] if manifest else [])],
        output,
        genes=genes,
        samples=samples,
        mix_scales=mix_scales,
        min_share=min_share,
        append=append,
        overwrite=overwrite,
        **vars(options),
    )
