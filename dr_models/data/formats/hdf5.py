"""HDF5 files: compendia and single studies, AnnData, ARCHS4 and GCTX."""

import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import pandas as pd

from dr_models.data.compendium import open_hdf5, read_compendium, without_stand_ins
from dr_models.data.formats.matrix import BLOCK_VALUES, Matrix, Rows, spanning, stack
from dr_models.data.scale import log_scale
from dr_models.data.unpacking import open_bytes
from dr_models.errors import UserError, examples

SINGLE_CELL = 0.5  # ARCHS4's probability above which a sample is taken for a single cell
_ARCHS4_GENES = ("meta/genes/symbol", "meta/genes/genes", "meta/genes/gene_symbol", "meta/genes")
_ARCHS4_FIELDS = ("title", "source_name_ch1", "characteristics_ch1", "platform_id", "singlecellprobability")

Opener = Callable[[], AbstractContextManager[h5py.File]]


def read_hdf5(path: Path) -> Matrix:
    opened = partial(open_hdf5, path)
    if path.suffix.lower() == ".gz":
        opened = partial(open_hdf5, path, copy := _unpacked(path))
        weakref.finalize(opened, copy.close)
    with opened() as file:
        if "obs" in file and "var" in file:
            return _read_anndata(path, file, opened)
        if "data/expression" in file:
            return _read_archs4(path, file, opened)
        if "0/DATA/0/matrix" in file:
            return _read_gctx(path, file, opened)
        if isinstance(stored := file.get("expression"), h5py.Dataset) and stored.dtype.kind in "fiu":
            return _read_compendium(path, file, opened)
        raise UserError(
            f"{path} is an HDF5 file, but neither a compendium, AnnData, ARCHS4 nor GCTX: it holds "
            f"{examples(file)}. Save the matrix as .h5ad, Parquet or text."
        )


def _unpacked(path: Path) -> IO[bytes]:
    """HDF5 jumps about in a file, which gzip cannot. The copy goes when its matrix does."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with open_bytes(path) as file:
        shutil.copyfileobj(file, copy)
    return copy


def _read_compendium(path: Path, file: h5py.File, opened: Opener) -> Matrix:
    labels = read_compendium(path, file, repeats_ok=True)

    def read(rows: slice) -> np.ndarray:
        with opened() as file:
            return without_stand_ins(_floats(file["expression"][rows]), file, rows)

    unstated = [
        name for name, dataset in [("study", "studies"), ("patient", "patients")] if dataset not in file
    ]
    notes = labels.samples.drop(columns=["sample", *unstated])
    return Matrix(
        pd.Index(labels.samples["sample"].to_numpy(object)),
        pd.Index(labels.genes),
        spanning(read),
        annotations={name: notes[name].to_numpy(object) for name in notes},
        scale="log2" if "format_version" in file.attrs else "auto",
        probes=labels.probes,
        is_collection=True,
        chunk=(file["expression"].chunks or [1])[0],
    )


def _dense_reader(opened: Opener, name: str, genes_in_rows: bool = False) -> Callable[[Rows], np.ndarray]:
    def read(rows: Rows) -> np.ndarray:
        with opened() as file:
            stored = file[name]
            if genes_in_rows and stored.chunks and stored.chunks[1] == 1:
                # Sample by sample, each chunk lands in one piece, and no other is unpacked.
                numbers = np.arange(stored.shape[1])[rows]
                values = np.empty(
                    (len(numbers), len(stored)), np.float64 if stored.dtype == "f8" else np.float32
                )
                for row, number in enumerate(numbers):
                    values[row] = stored[:, number]
                return values
            return _floats(spanning(lambda run: stored[:, run].T if genes_in_rows else stored[run])(rows))

    return read


def _floats(values: np.ndarray) -> np.ndarray:
    """Single precision where it holds the values exactly."""
    is_small = values.dtype.kind in "iu" and max(-int(values.min(initial=0)), values.max(initial=0)) <= 2**24
    return values.astype(np.float32 if is_small else np.result_type(values.dtype, np.float32), copy=False)


def _read_gctx(path: Path, file: h5py.File, opened: Opener) -> Matrix:
    samples, genes = (
        {name: _text(item) for name, item in file[f"0/META/{side}"].items()} for side in ("COL", "ROW")
    )
    ids = pd.Index(samples.pop("id")), pd.Index(genes.pop("id"))
    _require_shape(path, file["0/DATA/0/matrix"].shape, (len(ids[0]), len(ids[1])))
    return Matrix(*ids, _dense_reader(opened, "0/DATA/0/matrix"), samples, genes)


def _read_archs4(path: Path, file: h5py.File, opened: Opener) -> Matrix:
    """Up to version 8 the samples are rows and their fields lie flat in `meta`; later they are columns."""
    is_new = "meta/samples" in file
    prefix = "meta/samples/" if is_new else "meta/Sample_"
    named = (file[name] for name in _ARCHS4_GENES if isinstance(file.get(name), h5py.Dataset))
    if (genes := next(named, None)) is None:
        raise UserError(f"{path} names no genes. Use ARCHS4's gene-level file, not that of transcripts.")
    samples, expression = file[f"{prefix}geo_accession"], file["data/expression"]
    shape = (len(samples), len(genes))
    genes_in_rows = expression.shape == shape[::-1] and (is_new or expression.shape != shape)
    _require_shape(path, expression.shape[::-1] if genes_in_rows else expression.shape, shape)
    notes = {
        name.removesuffix("_ch1"): _text(file[prefix + name])
        for name in _ARCHS4_FIELDS
        if prefix + name in file
    }
    if f"{prefix}series_id" in file:
        series = [re.findall(r"GSE\d+", cell) or [cell] for cell in _text(file[f"{prefix}series_id"])]
        notes["study"] = np.array([ids[0] for ids in series], object)
        notes["also_in"] = np.array([json.dumps(ids[1:]) if ids[1:] else "" for ids in series], object)
    ensembl = [name for name in ("meta/genes/ensembl_gene", "meta/genes/ensembl_gene_id") if name in file]
    probability = file.get(f"{prefix}singlecellprobability")
    return Matrix(
        pd.Index(_text(samples)),
        pd.Index(_text(genes)),
        _dense_reader(opened, "data/expression", genes_in_rows),
        annotations=notes,
        aliases={name: _text(file[name]) for name in ensembl},
        scale="counts" if expression.dtype.kind in "iu" else "auto",
        is_collection=True,
        is_single_cell=None if probability is None else probability[()].astype(float) > SINGLE_CELL,
        chunk=(expression.chunks or (1, 1))[genes_in_rows],
    )


def _read_anndata(path: Path, file: h5py.File, opened: Opener) -> Matrix:
    if "X" not in file or not isinstance(file["obs"], h5py.Group):
        raise UserError(f"{path} has no X, or is from an AnnData before 0.7. Set adata.X and write it again.")
    (samples, annotations), (genes, aliases) = _frame(file["obs"]), _frame(file["var"])
    stored = file["X"]
    if isinstance(stored, h5py.Dataset):
        shape, read, chunk = stored.shape, _dense_reader(opened, "X"), (stored.chunks or [1])[0]
    else:
        shape, read, chunk = tuple(stored.attrs["shape"]), spanning(_sparse_reader(opened, stored)), 1
    _require_shape(path, shape, (len(samples), len(genes)))
    scale = "auto"
    if "uns/log1p" in file:  # scanpy's record of its logarithms; without a base they are natural
        base = file.get("uns/log1p/base")
        scale = log_scale(None if base is None or base.shape is None else float(base[()]), str(path))
    return Matrix(samples, genes, read, annotations, aliases, scale, chunk=chunk)


def _sparse_reader(opened: Opener, stored: h5py.Group) -> Callable[[slice], np.ndarray]:
    n_samples, n_genes = map(int, stored.attrs["shape"])
    pointers = stored["indptr"][()]

    def expand(lines: slice, width: int) -> np.ndarray:
        bounds = pointers[lines.start : lines.stop + 1]
        with opened() as file:
            data, indices = (file["X"][name][bounds[0] : bounds[-1]] for name in ("data", "indices"))
        dense = np.zeros((len(bounds) - 1, width), _floats(data[:0]).dtype)
        np.add.at(dense.ravel(), np.repeat(np.arange(len(dense)) * width, np.diff(bounds)) + indices, data)
        return dense

    if _attribute(stored, "encoding-type") == "csr_matrix":
        return lambda rows: expand(rows, n_genes)
    step = max(BLOCK_VALUES // n_samples, 1)
    by_gene = stack((expand(slice(at, at + step), n_samples) for at in range(0, n_genes, step)), n_samples)
    return lambda rows: by_gene[:, rows].T


def _frame(group: h5py.Group) -> tuple[pd.Index, dict[str, np.ndarray]]:
    columns = {name: _column(group[name]) for name in _attribute(group, "column-order", listed=True)}
    return pd.Index(_column(group[_attribute(group, "_index")])), columns


def _attribute(group: h5py.Group, name: str, listed: bool = False) -> Any:
    """R's writers store text as bytes, and one value as a list of one."""
    cells = [
        cell.decode() if isinstance(cell, bytes) else cell for cell in np.ravel(group.attrs[name]).tolist()
    ]
    return cells if listed else cells[0]


def _column(stored: h5py.Group | h5py.Dataset) -> np.ndarray:
    """An AnnData column as text: plain, categorical (where the code -1 is missing) or nullable."""
    if isinstance(stored, h5py.Dataset):
        if "categories" not in stored.attrs:
            return _text(stored)
        return np.append(_text(stored.file[stored.attrs["categories"]]), "")[stored[()]]
    if "categories" in stored:
        return np.append(_column(stored["categories"]), "")[stored["codes"][()]]
    return np.where(stored["mask"][()], "", _text(stored["values"]))


def _text(dataset: h5py.Dataset) -> np.ndarray:
    if h5py.check_string_dtype(dataset.dtype):
        return np.array([cell.strip() for cell in dataset.asstr("utf-8", "replace")[()]], object)
    cells = dataset[()].astype(str).astype(object)
    return np.where(cells == "nan", "", cells)


def _require_shape(path: Path, shape: tuple[int, ...], named: tuple[int, int]) -> None:
    if shape != named:
        raise UserError(
            f"{path} names {named[0]} samples and {named[1]} genes, but its matrix has the shape {shape}. "
            "Download or write it again."
        )
