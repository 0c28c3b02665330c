"""`dr-models interpret`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dr_models.cli.options import Output, Overwrite, reads_study
from dr_models.data.options import StudyOptions
from dr_models.storage.files import check_output_folder


@reads_study()
def interpret(
    encoder: Annotated[Path, Argument(help="human-v1, or a folder that `evaluate` wrote.")],
    output: Output,
    genesets: Annotated[
        Path | None, Option(help="A GMT file; without it, top genes name the latents.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="Rank this study's or compendium's samples, not the training samples.")
    ] = None,
    top_genes: Annotated[int, Option(min=1, help="How many genes to list for each latent.")] = 50,
    fdr: Annotated[float, Option(min=0, max=1, help="For names, and for the sets that are listed.")] = 0.05,
    min_size: Annotated[
        int, Option(min=1, help="Test sets with at least so many of the encoder's genes.")
    ] = 5,
    max_size: Annotated[int, Option(min=1, help="... and at most so many.")] = 500,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Give each latent's top genes, its gene sets, and the studies and samples where it is most active.

    \b
    Example:
      dr-models interpret checkpoints/my-ica/encoder --genesets hallmark.gmt -o interpretation/
    """
    check_output_folder(output, overwrite)
    from dr_models.analysis.interpret.activity import measure_activity
    from dr_models.analysis.interpret.genesets import read_gene_sets
    from dr_models.analysis.interpret.run import interpret_encoder, write_interpretation
    from dr_models.data.study import StudyReader
    from dr_models.encoder.frozen import FrozenEncoder

    frozen = FrozenEncoder(encoder)
    sets = read_gene_sets(genesets, frozen.genes, min_size, max_size) if genesets else None
    activity = measure_activity(frozen, StudyReader(data, options, frozen)) if data else None
    result = interpret_encoder(frozen, sets, activity, top_genes, fdr)
    write_interpretation(result, frozen.name, data.name if data else "its training samples", fdr, output)
