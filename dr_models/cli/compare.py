"""`dr-models compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dr_models.cli.options import Adjust, Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions
from dr_models.imports import HUMAN_V1


@reads_study()
def compare(
    study: StudyFiles,
    output: Output,
    adjust: Adjust = None,
    encoder: Annotated[str, Option(help="Whose latents to test: this one, or a folder.")] = HUMAN_V1,
    genesets: Annotated[Path | None, Option(help="A GMT file, to name the latents.")] = None,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Find the gene programs that differ between groups, or that follow a continuous variable.

    \b
    Examples:
      dr-models compare study.tsv --labels samples.tsv --label disease --adjust age,sex -o comparison/
      dr-models compare GSE55235_series_matrix.txt.gz --probes GPL96.txt.gz --label "disease state" -o ra/
    """
    from dr_models.analysis.compare.run import compare_groups

    compare_groups(
        study, output, adjust=adjust, encoder=encoder, genesets=genesets, overwrite=overwrite, **vars(options)
    )
