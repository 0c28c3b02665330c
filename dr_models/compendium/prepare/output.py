"""The file that `prepare` writes: nothing in or beside it is lost."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from dr_models.data.compendium import Compendium, open_compendium
from dr_models.errors import UserError
from dr_models.storage.files import check_output_file

log = logging.getLogger(__name__)

REPORT_SUBTITLE = "What was kept, filled and dropped"


def report_path(output: Path) -> Path:
    return output.with_suffix(".report.html")


@contextmanager
def claimed(
    output: Path, inputs: Sequence[Path], append: bool, overwrite: bool
) -> Iterator[Compendium | None]:
    """Check the output. To `append`, wait for any other run that does, and yield the compendium so far."""
    if output.suffix.lower() not in (".h5", ".hdf5") or output.is_dir():
        raise UserError(f"{output}: a compendium is one HDF5 file. Give -o a file name that ends in .h5.")
    if append and overwrite:
        raise UserError("--append keeps the earlier samples and --overwrite discards them. Pass only one.")
    if not append:
        check_output_file(output, overwrite, *inputs)
    report = report_path(output)
    if report.exists() and not overwrite and REPORT_SUBTITLE.encode() not in report.read_bytes():
        raise UserError(f"{report} is not a report of `prepare`, and would be replaced. Move it first.")
    with _lock(output.resolve()) if append and output.exists() else nullcontext():
        yield open_compendium(output) if append else None


@contextmanager
def _lock(output: Path) -> Iterator[None]:
    lock = FileLock(output.with_name(f".{output.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run that is appending to %s.", output)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
