"""Finished work on disk, under keys made from the content of everything that it depends on."""

import json
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dr_models.storage.cache import Cache
from dr_models.storage.files import write_json

Records = dict[str, dict[str, Any]]  # by the name of a run


class Store:
    """Files are only ever added, and whole, so several benchmarks can share a folder at the same time.

    A damaged file counts as work not yet done.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def records(self, key: str) -> Records:
        found: Records = {}
        for file in sorted((self.folder / key).glob("runs-*.json")):
            with suppress(ValueError, TypeError):
                found |= json.loads(file.read_bytes())
        return found

    def add_records(self, key: str, records: Records) -> None:
        write_json(self.folder / key / f"runs-{uuid.uuid4().hex[:12]}.json", records)

    def arrays(self, key: str) -> list[np.ndarray] | None:
        if not (cache := Cache(self.folder)).has("predictors", [key]):
            return None
        return [np.array(array) for _, array in sorted(cache.arrays("predictors", [key], dict).items())]

    def add_arrays(self, key: str, arrays: list[np.ndarray]) -> None:
        Cache(self.folder).arrays(
            "predictors", [key], lambda: {str(at): each for at, each in enumerate(arrays)}
        )
