"""`dr-models explore`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dr_models.cli.options import Orientation, Output, Overwrite, Probes, Scale, ScaleChoice
from dr_models.files import check_output_folder


class Scaling(StrEnum):
    UNIT = "unit"
    PARETO = "pareto"
    NONE = "none"


def explore(
    table: Annotated[Path, Argument(help="Any omics table, in any readable format.")],
    group: Annotated[str, Option(help="The column that names each sample's group.")],
    output: Output,
    samples: Annotated[Path | None, Option(help="Sample ids and groups, unless the table has them.")] = None,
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
    probes: Probes = None,
    orientation: Orientation = None,
    scale: Scale = ScaleChoice.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Show groups of samples in a PCA, and test by PERMANOVA whether they differ.

    \b
    Example:
      dr-models explore metabolites.csv --group Group -o exploration/
    """
    check_output_folder(output, overwrite)
    from dr_models.analysis.explore.run import Settings, run_explore
    from dr_models.analysis.inputs import Source

    source = Source(table, samples, encoder, probes, orientation, scale)
    run_explore(source, group, Settings(log, scaling, variance, permutations, seed), output)
