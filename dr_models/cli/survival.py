"""`dr-models survival`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from dr_models.cli.options import Adjust, Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions

EventValues = Annotated[
    list[str] | None, Option(help="What marks an event, where that is in doubt. May be repeated.")
]
Genes = Annotated[
    int | None, Option("--genes", min=1, help="How many genes to keep. [default: tuned on training rows]")
]
MaxP = Annotated[float | None, Option(min=0, max=1, help="Keep only genes with a smaller Wald p-value.")]
Components = Annotated[int, Option(min=1, max=20, help="How many components to reduce the genes to.")]
Trees = Annotated[int, Option(min=0, help="Trees in each forest; 0 for the Cox model alone.")]
Seed = Annotated[int, Option(min=0, help="Seeds every random choice.")]
Jobs = Annotated[int | None, Option(min=1, help="Processes to use. [default: one a core, up to 8]")]


@reads_study(labels="--clinical")
def survival(
    expression: StudyFiles,
    output: Output,
    time: Annotated[str, Option(help="The column of follow-up times.")] = "time",
    event: Annotated[str, Option(help="The column that tells events from censoring.")] = "status",
    event_value: EventValues = None,
    adjust: Adjust = None,
    encoder: Annotated[Path | None, Option(help="Work on this encoder's latents, not on genes.")] = None,
    genes: Genes = None,
    max_p: MaxP = None,
    components: Components = 3,
    trees: Trees = 200,
    splits: Annotated[int, Option(min=1, help="How many random 70/30 splits.")] = 20,
    split_table: Annotated[
        Path | None, Option(help="Your own splits: sample ids, then columns of 1 (training) and 0 (test).")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Test how well supervised principal components predict survival, and save them for `predict`.

    \b
    Example:
      dr-models survival expression.csv --clinical survival.csv --time time --event status -o survival/
    """
    from dr_models.analysis.predict.folder import REPORT, check_output
    from dr_models.data.covariates import column_names

    check_output(output, overwrite, own=[REPORT])
    from dr_models.analysis.survival.cohort import Columns, read_cohort
    from dr_models.analysis.survival.run import run_survival
    from dr_models.analysis.survival.validation import SurvivalSettings

    run_survival(
        read_cohort(expression, options, Columns(time, event, event_value), encoder, column_names(adjust)),
        split_table or splits,
        SurvivalSettings(genes, max_p, components, trees, seed=seed, jobs=jobs),
        output,
    )
