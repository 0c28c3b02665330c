"""Noticing when the disk lets us down: damaged files, and writes that fail."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dr_models.errors import UserError


def checksum(content: bytes | Path) -> str:
    """The CRC-32 of some bytes or of a file. It finds damage; it is no defence against forgery."""
    if isinstance(content, bytes):
        return f"{zlib.crc32(content):08x}"
    value = 0
    with content.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"


@contextmanager
def writing(path: Path, remedy: str = "") -> Iterator[None]:
    """Turn a failed write, as on a full disk, into an error that names `path`."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__  # Lightning's loggers wrap it
        if isinstance(error, UserError) or not isinstance(cause, OSError):
            raise
        raise UserError(
            f"Could not write {path} ({cause.strerror or cause}). "
            f"Check the free space and your permissions there. {remedy}".strip()
        ) from error
