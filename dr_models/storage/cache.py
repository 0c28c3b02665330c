"""Arrays that are computed once, and then shared by runs, trials and ranks through memory maps."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from dr_models.files import atomic, remove_drafts

_LAYOUT = 1  # raise it when what is cached under a key changes


def digest(*parts: object) -> str:
    """A short hash of arrays, and of anything else by its text."""
    hashed = hashlib.sha256()
    for part in parts:
        is_numeric = isinstance(part, np.ndarray) and part.dtype != object
        hashed.update(np.ascontiguousarray(part).data if is_numeric else repr(part).encode())
    return hashed.hexdigest()[:16]


@dataclass(frozen=True)
class Cache:
    root: Path

    def has(self, name: str, key: Iterable[object]) -> bool:
        return self._content(name, key).is_dir()

    def _content(self, name: str, key: Iterable[object]) -> Path:
        return self.root / f"{name}-{digest(_LAYOUT, *key)}" / "content"

    def folder(self, name: str, key: Iterable[object], fill: Callable[[Path], None]) -> Path:
        """The folder that `fill` made for this key; whoever asks first makes it while the others wait."""
        content = self._content(name, key)
        entry = content.parent
        if not content.is_dir():
            entry.mkdir(parents=True, exist_ok=True)
            with FileLock(entry / "lock"):
                if not content.is_dir():
                    remove_drafts(entry)
                    with atomic(content) as draft:
                        draft.mkdir()
                        fill(draft)
        return content

    def arrays(
        self, name: str, key: Iterable[object], compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        return load_arrays(self.folder(name, key, lambda folder: save_arrays(folder, compute())))


def save_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}


def save_blocks(path: Path, shape: tuple[int, int], blocks: Iterable[np.ndarray]) -> None:
    """Write float32 rows in order. Writing through a memory map would crash on a full disk."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for block in blocks:
            file.write(np.ascontiguousarray(block, "<f4").data)
