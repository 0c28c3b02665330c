"""`dr-models encode`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dr_models.cli.options import Output, Overwrite, StudyFiles, reads_study
from dr_models.data.options import StudyOptions
from dr_models.errors import errors_in
from dr_models.storage.files import atomic, check_output_file

if TYPE_CHECKING:
    import pandas as pd

    from dr_models.data.study import StudyReader
    from dr_models.encoder.frozen import FrozenEncoder

log = logging.getLogger(__name__)


@reads_study()
def encode(
    encoder: Annotated[Path, typer.Argument(help="human-v1, or a folder that `evaluate` wrote.")],
    study: StudyFiles,
    output: Output,
    overwrite: Overwrite = False,
    *,
    options: StudyOptions,
) -> None:
    """Encode a study's samples; write TSV, CSV, Parquet or h5ad, by the extension.

    \b
    Examples:
      dr-models encode checkpoints/my-ae/encoder study.tsv -o latent.tsv
      dr-models encode human-v1 rsem-results/ -o latent.tsv
      dr-models encode my-encoder GSE55235_series_matrix.txt.gz --probes GPL96.txt.gz -o latent.h5ad
    """
    from dr_models.data.latents import Descriptions, writer_for
    from dr_models.data.sources import as_paths
    from dr_models.data.study import StudyReader
    from dr_models.encoder.frozen import FrozenEncoder

    write = writer_for(output)
    check_output_file(output, overwrite, *as_paths(study), *options.files)
    frozen = FrozenEncoder(encoder)
    reader = StudyReader(study, options, frozen)
    with _without_repeats(FrozenEncoder.__module__), atomic(output) as draft:
        write(draft, _latents(frozen, reader), Descriptions(reader.annotations, lambda: _names(frozen)))
    log.info("Wrote %d samples x %d latents to %s.", len(reader.samples), len(frozen.latent_names), output)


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


def _names(frozen: "FrozenEncoder") -> "pd.DataFrame":
    from dr_models.analysis.interpret.names import latent_table  # slow to import, and only h5ad needs it

    return latent_table(frozen)


def _latents(frozen: "FrozenEncoder", reader: "StudyReader") -> Iterator["pd.DataFrame"]:
    import pandas as pd
    from tqdm import tqdm

    with tqdm(total=len(reader.samples), unit="sample", disable=None, leave=False, delay=1) as progress:
        for block in reader.blocks():
            with errors_in(reader.path):
                yield pd.DataFrame(frozen.encode(block), block.index, frozen.latent_names)
            progress.update(len(block))
