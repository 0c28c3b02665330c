"""Opening files that may be gzipped, with a limit on how far they may unpack."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dr_models.errors import UserError

MAX_EXPANSION = 200  # real tables unpack to 2 to 15 times their size, and mostly empty ones to about 100
_ANY_EXPANSION_BYTES = 2**22


def require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}.")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, gzipped or not by its extension."""
    require_file(path)
    try:
        with path.open("rb") as file:
            yield io.BufferedReader(_Unpacked(file, path), 2**16) if path.suffix.lower() == ".gz" else file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file ({error}). Download or copy it again.") from error


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > _ANY_EXPANSION_BYTES + MAX_EXPANSION * packed:
        raise UserError(
            f"{path} unpacks to over {MAX_EXPANSION} times its size, which is the limit; it may hold nothing "
            "but blank or repeated lines. If it is sound, give it unpacked."
        )


class _Unpacked(io.RawIOBase):
    def __init__(self, packed: IO[bytes], path: Path) -> None:
        self._packed, self._path = packed, path
        self._file = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer)
        check_expansion(self._path, self._packed.tell(), self._file.tell())
        return size
