"""The cache: what is computed once, and then shared by runs, trials and ranks."""

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike

from dr_models.storage.disk import checksum, writing
from dr_models.storage.files import atomic, remove_old_drafts

log = logging.getLogger(__name__)

_LAYOUT = 2  # raise it when what is cached under a key changes
_SIGNATURES = "signatures.json"
_LARGE = 2**28  # bytes


def digest(*parts: object) -> str:
    """A short hash of arrays, and of anything else by its text."""
    hashed = hashlib.sha256()
    for part in parts:
        is_numeric = isinstance(part, np.ndarray) and part.dtype != object
        hashed.update(np.ascontiguousarray(part).data if is_numeric else repr(part).encode())
    return hashed.hexdigest()[:16]


@dataclass(frozen=True)
class Cache:
    """Folders under a name and a key, which lists all that they depend on. A damaged one is made again."""

    root: Path

    def has(self, name: str, key: Sequence[object]) -> bool:
        return _is_intact(self._content(name, key))

    def folder(self, name: str, key: Sequence[object], fill: Callable[[Path], None]) -> Path:
        """The folder that `fill` made for this key; whoever asks first makes it while the others wait.

        Where locks hold on one node only, each node may make it, and all use the first to be finished.
        """
        if _is_intact(content := self._content(name, key)):
            return content
        with writing(self.root, "Or put the cache elsewhere."):
            content.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(content.with_name("lock")):
                if content.exists() and not _is_intact(content):
                    log.warning("%s is damaged, so it is computed again.", content)
                    with suppress(FileNotFoundError):
                        shutil.rmtree(content)
                if not content.exists():
                    for entry in self.root.glob("*/"):
                        remove_old_drafts(entry)
                    with atomic(content, first_wins=True) as draft:
                        draft.mkdir()
                        fill(draft)
                        (draft / _SIGNATURES).write_text(json.dumps(_signatures(draft)))
        return content

    def arrays(
        self, name: str, key: Sequence[object], compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """Memory maps of the arrays that `compute` gave for this key."""
        return load_arrays(self.folder(name, key, lambda folder: save_arrays(folder, compute())))

    def _content(self, name: str, key: Sequence[object]) -> Path:
        return self.root / f"{name}-{digest(_LAYOUT, *key)}" / "content"


def _signatures(folder: Path) -> dict[str, str]:
    """Each file's checksum; or its size and time, where reading it for every use would take too long."""
    files = {file: file.stat() for file in folder.iterdir() if file.name != _SIGNATURES}
    return {
        file.name: checksum(file) if status.st_size < _LARGE else f"{status.st_size} {status.st_mtime_ns}"
        for file, status in files.items()
    }


def _is_intact(folder: Path) -> bool:
    try:
        return json.loads((folder / _SIGNATURES).read_bytes()) == _signatures(folder)
    except (OSError, ValueError):
        return False


def save_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        save_blocks(folder / f"{name}.npy", array.shape, [array], array.dtype)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}


def save_blocks(
    path: Path, shape: tuple[int, ...], blocks: Iterable[np.ndarray], dtype: DTypeLike = np.float32
) -> None:
    """Write rows in order. On a full disk a memory map would crash, and `np.save` would not say why."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
