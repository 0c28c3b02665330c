"""`dr-models simulate`."""

import logging
from typing import Annotated

import typer

from dr_models.cli.options import Output, Overwrite
from dr_models.storage.files import check_output_file, check_output_folder

log = logging.getLogger(__name__)


def simulate(
    output: Output,
    samples: Annotated[int, typer.Option(min=1, help="How many samples.")] = 3000,
    genes: Annotated[int, typer.Option(min=20, help="How many genes.")] = 2000,
    programs: Annotated[
        int | None, typer.Option(help="Planted programs; one to 30 samples, up to 1,000.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same data.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a compendium with planted programs.

    Beside it, the folder <name>-studies gets four small phenotype studies with their index,
    and the genes of each program as programs.gmt.

    \b
    Example:
      dr-models simulate --samples 139786 --genes 19863 -o simulated.h5
    """
    from dr_models.data.simulate import Simulation, count_programs

    studies = output.with_name(f"{output.stem}-studies")
    check_output_file(output, overwrite)
    check_output_folder(studies, overwrite)
    simulation = Simulation(genes, count_programs(samples, genes) if programs is None else programs, seed)
    simulation.write_compendium(output, samples)
    simulation.write_phenotype_studies(studies)
    log.info("Wrote %d x %d simulated values to %s, and studies to %s.", samples, genes, output, studies)
