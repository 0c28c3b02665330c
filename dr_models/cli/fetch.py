"""`dr-models fetch`."""

import filecmp
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dr_models.cli.options import Overwrite
from dr_models.data.accessions import SERIES
from dr_models.errors import UserError
from dr_models.storage.disk import writing
from dr_models.storage.files import atomic_files, check_output_file


def fetch(
    accessions: Annotated[list[str], Argument(help="Such as GSE55235, or GSE55235-GPL96 for one platform.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also copy the files to this folder.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Download GEO series with their platforms' annotation, or NCBI's counts for sequencing series.

    Other commands do this by themselves when they are given an accession.

    \b
    Example:
      dr-models fetch GSE55235 -o geo/
    """
    from dr_models.data.fetch.series import fetch_all

    if wrong := [name for name in accessions if not SERIES.fullmatch(name.strip().upper())]:
        raise UserError(f"'{wrong[0]}' is not the accession of a GEO series. Give one such as GSE55235.")
    if output and output.is_file():
        raise UserError(f"{output} is a file. Give -o the name of a folder.")
    for study in (study for name in accessions for study in fetch_all(name.strip().upper())):
        if output:
            _copy(study.files, output, overwrite)
        print(f"{study.name}:", *(output / path.name if output else path for path in study.files), sep="\n  ")


def _copy(files: list[Path], folder: Path, overwrite: bool) -> None:
    for file in files:
        is_same = (folder / file.name).is_file() and filecmp.cmp(file, folder / file.name, shallow=False)
        check_output_file(folder / file.name, overwrite or is_same)
    with writing(folder), atomic_files(folder, [file.name for file in files]) as draft:
        for file in files:
            shutil.copyfile(file, draft / file.name)
