"""Finished work on disk, under keys made from the content of everything that it depends on."""

import hashlib
import json
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from dr_models.files import atomic, write_json

_VERSION = 1  # raise it when a change to the code changes results

Records = dict[str, dict[str, Any]]  # by the name of a run


def digest(*parts: object) -> str:
    """A key for numeric arrays and for values that JSON can hold."""
    hasher = hashlib.sha256(str(_VERSION).encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.shape}{part.dtype}".encode() + part.tobytes())
        else:
            hasher.update(json.dumps(part).encode())
    return hasher.hexdigest()[:32]


class Store:
    """Files are only ever added, and whole, so several benchmarks can share a folder at the same time.

    A damaged file counts as work not yet done.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def records(self, key: str) -> Records:
        found: Records = {}
        for file in sorted((self.folder / key).glob("runs-*.json")):
            with suppress(ValueError):
                found |= json.loads(file.read_bytes())
        return found

    def add_records(self, key: str, records: Records) -> None:
        write_json(self.folder / key / f"runs-{uuid.uuid4().hex[:12]}.json", records)

    def arrays(self, key: str) -> list[np.ndarray] | None:
        with suppress(FileNotFoundError, BadZipFile, EOFError), np.load(self.folder / f"{key}.npz") as file:
            return list(file.values())
        return None

    def add_arrays(self, key: str, arrays: list[np.ndarray]) -> None:
        with atomic(self.folder / f"{key}.npz") as draft:
            np.savez(draft, *arrays)
