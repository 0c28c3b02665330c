"""`dr-models survival-simulation`"""

from typing import Annotated

from typer import Option

from dr_models.cli.options import Output, Overwrite
from dr_models.cli.survival import Components, Genes, Jobs, MaxP, Seed, Trees
from dr_models.storage.files import check_output_folder


def survival_simulation(
    output: Output,
    replicates: Annotated[int, Option(min=1, help="How many studies; the paper has 1000.")] = 100,
    subjects: Annotated[int, Option(min=30, help="Subjects in each study.")] = 100,
    total_genes: Annotated[int, Option(min=50, help="Genes in each study.")] = 5000,
    genes: Genes = None,
    max_p: MaxP = None,
    components: Components = 3,
    trees: Trees = 200,
    seed: Seed = 0,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare supervised PCA with Kramer's network on simulated survival studies.

    \b
    Example:
      dr-models survival-simulation --replicates 1000 -o simulation/
    """
    check_output_folder(output, overwrite)
    from dr_models.analysis.survival.run import run_simulation
    from dr_models.analysis.survival.validation import SurvivalSettings

    settings = SurvivalSettings(genes, max_p, components, trees, seed=seed, jobs=jobs)
    run_simulation(subjects, total_genes, replicates, settings, output)
