"""`dr-models encode`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dr_models.cli.options import Orientation, Output, Overwrite, Probes, Scale, ScaleChoice
from dr_models.errors import UserError
from dr_models.files import atomic, check_output_file

if TYPE_CHECKING:
    import pandas as pd

    from dr_models.data.readers import ExpressionFile
    from dr_models.encoder.frozen import FrozenEncoder

log = logging.getLogger(__name__)


def encode(
    encoder: Annotated[Path, typer.Argument(help="The encoder folder that `evaluate` wrote.")],
    study: Annotated[Path, typer.Argument(help="An expression file.")],
    output: Output,
    probes: Probes = None,
    orientation: Orientation = None,
    scale: Scale = ScaleChoice.AUTO,
    overwrite: Overwrite = False,
) -> None:
    """Encode a study's samples; write TSV, CSV, Parquet or h5ad, by the extension.

    \b
    Examples:
      dr-models encode checkpoints/my-ae/encoder study.tsv -o latent.tsv
      dr-models encode my-encoder GSE55235_series_matrix.txt.gz --probes GPL96.txt.gz -o latent.h5ad
    """
    from dr_models.data.latents import writer_for
    from dr_models.data.readers import ExpressionFile
    from dr_models.encoder.frozen import FrozenEncoder

    write = writer_for(output)
    check_output_file(output, overwrite, study, probes)
    frozen = FrozenEncoder(encoder)
    file = ExpressionFile(study, probes, orientation, frozen.genes, frozen.probes)
    with _without_repeats(FrozenEncoder.__module__), atomic(output) as draft:
        write(draft, _latents(frozen, file, scale), file.annotations)
    log.info("Wrote %d samples x %d latents to %s.", len(file.samples), len(frozen.latent_names), output)


@contextmanager
def _without_repeats(logger: str) -> Iterator[None]:
    """The encoder reports the coverage of every block, and it is usually the same."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    logging.getLogger(logger).addFilter(is_new)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(is_new)


def _latents(frozen: "FrozenEncoder", file: "ExpressionFile", scale: str) -> Iterator["pd.DataFrame"]:
    import pandas as pd
    from tqdm import tqdm

    from dr_models.data.scale import CONVERSIONS

    with tqdm(total=len(file.samples), unit="sample", disable=None, leave=False, delay=1) as progress:
        for number, block in enumerate(file.log2_blocks(scale)):
            if number == 0:
                log.info("%s: %s.", file.path, CONVERSIONS[file.scale])
            try:
                yield pd.DataFrame(frozen.encode(block), block.index, frozen.latent_names)
            except UserError as error:
                raise UserError(f"{file.path}: {error}") from error
            progress.update(len(block))
