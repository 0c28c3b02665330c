"""`dr-models explore`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from dr_models.cli.options import Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions
from dr_models.storage.files import check_output_folder


class Scaling(StrEnum):
    UNIT = "unit"
    PARETO = "pareto"
    NONE = "none"


@reads_study(labels="--samples", label="--group")
def explore(
    table: StudyFiles,
    output: Output,
    encoder: Annotated[Path | None, Option(help="Work on this encoder's latents, not on genes.")] = None,
    log: Annotated[
        bool | None, Option("--log/--no-log", help="Take log10(x + 1). [default: unless it looks logged]")
    ] = None,
    scaling: Annotated[
        Scaling | None, Option(help="Of each feature, after centring. [default: unit; none for latents]")
    ] = None,
    variance: Annotated[
        float, Option(min=0, max=1, help="The share that the tested components reach.")
    ] = 0.8,
    permutations: Annotated[int, Option(min=1, help="For each PERMANOVA.")] = 9999,
    seed: Annotated[int, Option(min=0, help="Seeds the permutations.")] = 0,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Show groups of samples of any omics table in a PCA, and test by PERMANOVA whether they differ.

    \b
    Example:
      dr-models explore metabolites.csv --group Group -o exploration/
    """
    check_output_folder(output, overwrite)
    from dr_models.analysis.explore.run import ExploreSettings, run_explore

    run_explore(table, options, ExploreSettings(log, scaling, variance, permutations, seed), output, encoder)
