"""The compendium file: samples x genes in log2 units, and what is known of each sample."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import h5py
import numpy as np
import pandas as pd

from dr_models.errors import UserError, examples
from dr_models.storage.disk import writing
from dr_models.storage.files import atomic
from dr_models.storage.threads import in_threads

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT_VERSION = 1
_DATASETS = {
    "expression",
    "genes",
    "samples",
    "studies",
    "patients",
    "measured",
    "annotations",
    "probes",
    "notes",
}
_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class Compendium:
    """A compendium's labels; its values stay on disk until asked for."""

    path: Path
    genes: np.ndarray
    samples: pd.DataFrame  # sample, study, patient ("" where unknown), then annotations; all text
    probes: dict[str, str]  # gene -> the probe that stands for it, where probes were mapped
    notes: dict[str, Any]  # how the file was made

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), len(self.genes)

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive rows in float32, with NaN wherever a value was filled in and not measured."""
        return self.map_blocks(lambda rows, values: (rows, values))

    def map_blocks(self, function: Callable[[slice, np.ndarray], T]) -> Iterator[T]:
        """`function(rows, values)` of each of `blocks`, in order, read and computed on all cores."""
        with open_hdf5(self.path) as file:
            expression = file["expression"]
            mapped = self.memory_map()  # HDF5 reads for one thread at a time
            # Whole chunks, so that each is decompressed once.
            chunk_rows = expression.chunks[0] if expression.chunks else 1
            step = max(_BLOCK_VALUES // self.shape[1] // chunk_rows, 1) * chunk_rows

            def read(start: int) -> T:
                rows = slice(start, min(start + step, self.shape[0]))
                values = np.array(expression[rows] if mapped is None else mapped[rows], np.float32)
                if not np.isfinite(values).all():
                    row, gene = np.argwhere(~np.isfinite(values))[0]
                    raise UserError(
                        f"{self.path}: sample {self.samples['sample'].iloc[start + row]} has the value "
                        f"{values[row, gene]} for gene {self.genes[gene]}. A compendium holds no NaN or "
                        "infinite values; `dr-models prepare` records missing ones as such."
                    )
                return function(rows, without_stand_ins(values, file, rows))

            yield from in_threads(read, range(0, self.shape[0], step), 12 * step * self.shape[1])

    def memory_map(self) -> np.ndarray | None:
        """The stored values, stand-ins included, without a copy; if they lie in one piece as float32."""
        with open_hdf5(self.path) as file:
            offset = file["expression"].id.get_offset()
            if offset is None or file["expression"].dtype != np.float32:
                return None
        return np.memmap(self.path, np.float32, "r", offset, self.shape)


def without_stand_ins(values: np.ndarray, file: h5py.File, rows: slice) -> np.ndarray:
    """Put NaN, in place, where these rows of a compendium were filled in."""
    if "measured" in file:
        values[np.unpackbits(file["measured"][rows], axis=1, count=values.shape[1]) == 0] = np.nan
    return values


def is_compendium(path: Path) -> bool:
    """Whether to take a path for one. A missing or damaged file counts, and is reported as such."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return not path.exists()
    with suppress(UserError), open_hdf5(path) as file:
        return "obs" not in file and "data/expression" not in file
    return True


def open_compendium(path: Path) -> Compendium:
    if not path.is_file():
        raise UserError(f"{path}: no such file. Give the path of a compendium made by `dr-models prepare`.")
    with open_hdf5(path) as file:
        return read_compendium(path, file)


def read_compendium(path: Path, file: h5py.File, repeats_ok: bool = False) -> Compendium:
    if (version := file.attrs.get("format_version", 1)) > FORMAT_VERSION:
        raise UserError(f"{path} has the newer format {version}. Upgrade dr-models to open it.")
    if absent := [name for name in ("expression", "genes", "samples") if name not in file]:
        raise UserError(f"{path} lacks {examples(absent)}. Make a compendium with `dr-models prepare`.")
    genes, samples = _text(file["genes"]), _text(file["samples"])
    columns = {
        "sample": samples,
        "study": _text(file["studies"]) if "studies" in file else np.full(len(samples), path.stem),
        "patient": _text(file["patients"]) if "patients" in file else np.full(len(samples), ""),
    }
    if "annotations" in file:
        notes = file["annotations"]
        columns |= dict(zip(_text(notes["names"]), _text(notes["values"]).T, strict=True))
    shape = file["expression"].shape
    if shape != (len(samples), len(genes)) or any(len(column) != shape[0] for column in columns.values()):
        raise UserError(
            f"{path}: expression has the shape {shape}, but the file names {len(samples)} samples, "
            f"{len(columns['study'])} study ids and {len(genes)} genes. It must be samples x genes."
        )
    if not repeats_ok and len(repeated := genes[pd.Index(genes).duplicated()]):
        raise UserError(f"{path} repeats genes ({examples(repeated)}). `dr-models prepare` merges them.")
    probes = dict(_text(file["probes"]).tolist()) if "probes" in file else {}
    made = json.loads(file["notes"][()]) if "notes" in file else {}
    return Compendium(path, genes, pd.DataFrame(columns), probes, made)


@contextmanager
def open_hdf5(path: Path, content: IO[bytes] | None = None) -> Iterator[h5py.File]:
    """Open any HDF5 file, or its unpacked `content`, for reading; what goes wrong in it is explained."""
    try:
        with _open_unlocked(path) if content is None else h5py.File(content, "r") as file:
            yield file
    except PermissionError:
        raise
    except (OSError, KeyError) as error:
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            raise UserError(
                f"{path} is locked by a program that has it open for writing, such as a notebook or a "
                "viewer. Close it there, or wait until that program has finished."
            ) from error
        raise UserError(f"{path} is not a whole HDF5 file ({error}). Copy or download it again.") from error
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        raise UserError(f"{path}: its text must be UTF-8, and its notes JSON ({error}).") from error


def _open_unlocked(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        # Some network file systems have no locks, and this process may hold the file without one.
        if isinstance(error, BlockingIOError) or "lock" not in str(error).replace(str(path), ""):
            raise
        return h5py.File(path, "r", locking=False)


def _text(dataset: h5py.Dataset) -> np.ndarray:
    is_text = h5py.check_string_dtype(dataset.dtype)
    return dataset.asstr("utf-8")[()] if is_text else dataset[()].astype(str).astype(object)


@contextmanager
def create_hdf5(draft: Path, path: Path) -> Iterator[h5py.File]:
    """Write the `draft` of `path` through a Python file: on a full disk, HDF5 cannot close its own."""
    with writing(path), draft.open("w+b", buffering=0) as raw:
        guarded = _FirstFailure(raw)
        with h5py.File(guarded, "w") as file:
            yield file
        if guarded.error:
            raise guarded.error


class _FirstFailure:
    """A file that keeps the first error in writing for later, and lets HDF5 finish as if all were well."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.error = file, cast(OSError | None, None)
        self.seek, self.tell, self.read, self.flush = file.seek, file.tell, file.read, file.flush

    def write(self, data: memoryview) -> None:
        try:
            while len(data := memoryview(data)) and not self.error:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.error = error

    def truncate(self, size: int) -> None:
        try:
            self._file.truncate(size)
        except OSError as error:
            self.error = self.error or error


def _copy_additions(path: Path, file: h5py.File) -> None:
    with open_hdf5(path) as earlier:
        for name in ("/", *(earlier.keys() & file.keys())):
            file[name].attrs.update({**earlier[name].attrs, **file[name].attrs})
        for name in (additions := sorted(earlier.keys() - _DATASETS)):
            earlier.copy(name, file)
    if additions:
        log.warning("%s: kept %s as they were, without rows for the new samples.", path, examples(additions))


class CompendiumWriter:
    """Takes the rows in order."""

    def __init__(self, file: h5py.File, shape: tuple[int, int]) -> None:
        self._file = file
        # Contiguous, so that training can map it into memory.
        self._expression = file.create_dataset("expression", shape, np.float32)
        self.n_written = 0

    def append(self, values: np.ndarray, measured: np.ndarray | None = None) -> None:
        """Add finite rows; `measured` is False where a value only stands in for a missing one."""
        rows = slice(self.n_written, self.n_written + len(values))
        self._expression[rows] = values
        if measured is not None and not measured.all():
            bits = np.packbits(measured, axis=1)
            shape = (len(self._expression), bits.shape[1])
            self._file.require_dataset("measured", shape, np.uint8, compression="gzip", fillvalue=255)[
                rows
            ] = bits
        self.n_written = rows.stop


@contextmanager
def write_compendium(
    path: Path,
    genes: Sequence[str] | np.ndarray,
    samples: pd.DataFrame,
    probes: Mapping[str, str] | None = None,
    notes: Mapping[str, Any] | None = None,
    earlier: Compendium | None = None,
) -> Iterator[CompendiumWriter]:
    """Write a compendium atomically. `samples` has `sample`, `study`, and optionally `patient` and more.

    What users have added to an `earlier` file is taken over.
    """
    text = samples.astype(object).fillna("").astype(str)
    annotations = text.drop(columns=["sample", "study", "patient"], errors="ignore")
    labels: dict[str, Any] = {"genes": genes, "samples": text["sample"], "studies": text["study"]}
    if "patient" in text:
        labels["patients"] = text["patient"]
    if not annotations.empty:
        labels |= {"annotations/names": annotations.columns, "annotations/values": annotations}
    if probes:
        labels["probes"] = list(probes.items())
    with atomic(path) as draft, create_hdf5(draft, path) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file["notes"] = json.dumps(dict(notes or {}))
        for name, values in labels.items():
            file.create_dataset(name, data=np.asarray(values, dtype=object), dtype=h5py.string_dtype())
        writer = CompendiumWriter(file, (len(samples), len(genes)))
        yield writer
        if earlier:
            _copy_additions(earlier.path, file)
        if writer.n_written != len(samples):
            raise RuntimeError(f"{writer.n_written} rows were written for {len(samples)} samples")
