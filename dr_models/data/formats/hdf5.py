"""HDF5 files: compendia and single studies, AnnData, and ARCHS4."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from dr_models.data.compendium import open_compendium, without_stand_ins
from dr_models.data.formats.matrix import BLOCK_VALUES, Matrix, stack
from dr_models.errors import UserError, examples

_ARCHS4_GENES = ("meta/genes/symbol", "meta/genes/genes", "meta/genes/gene_symbol", "meta/genes")
_ARCHS4_FIELDS = ("title", "source_name_ch1", "characteristics_ch1", "platform_id", "singlecellprobability")


def read_hdf5(path: Path) -> Matrix:
    with _opened(path) as file:
        if "obs" in file and "var" in file:
            return _read_anndata(path, file)
        if "data/expression" in file:
            return _read_archs4(path, file)
        if isinstance(stored := file.get("expression"), h5py.Dataset) and stored.dtype.kind in "fiu":
            return _read_compendium(path, file)
        raise UserError(
            f"{path} is an HDF5 file, but neither a compendium, AnnData nor ARCHS4: it holds "
            f"{examples(file)}. Save the matrix as .h5ad, Parquet or text."
        )


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError) as error:
        raise UserError(f"{path} is not a whole HDF5 file ({error}). Copy or download it again.") from error


def _read_compendium(path: Path, file: h5py.File) -> Matrix:
    labels = open_compendium(path, repeats_ok=True)

    def read(rows: slice) -> np.ndarray:
        with _opened(path) as file:
            return without_stand_ins(_floats(file["expression"][rows]), file, rows)

    unstated = [
        name for name, dataset in [("study", "studies"), ("patient", "patients")] if dataset not in file
    ]
    notes = labels.samples.drop(columns=["sample", *unstated])
    return Matrix(
        pd.Index(labels.samples["sample"].to_numpy(object)),
        pd.Index(labels.genes),
        read,
        annotations={name: notes[name].to_numpy(object) for name in notes},
        scale="log2" if "format_version" in file.attrs else "auto",
        probes=labels.probes,
        chunk=(file["expression"].chunks or [1])[0],
    )


def _dense_reader(path: Path, name: str, genes_in_rows: bool = False) -> Callable[[slice], np.ndarray]:
    def read(rows: slice) -> np.ndarray:
        with _opened(path) as file:
            return _floats(file[name][:, rows].T if genes_in_rows else file[name][rows])

    return read


def _floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


def _read_archs4(path: Path, file: h5py.File) -> Matrix:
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
    return Matrix(
        pd.Index(_text(samples)),
        pd.Index(_text(genes)),
        _dense_reader(path, "data/expression", genes_in_rows),
        annotations=notes,
        aliases={name: _text(file[name]) for name in ensembl},
        scale="counts" if expression.dtype.kind in "iu" else "auto",
        chunk=(expression.chunks or (1, 1))[genes_in_rows],
    )


def _read_anndata(path: Path, file: h5py.File) -> Matrix:
    if "X" not in file or not isinstance(file["obs"], h5py.Group):
        raise UserError(f"{path} has no X, or is from an AnnData before 0.7. Set adata.X and write it again.")
    (samples, annotations), (genes, aliases) = _frame(file["obs"]), _frame(file["var"])
    stored = file["X"]
    if isinstance(stored, h5py.Dataset):
        shape, read, chunk = stored.shape, _dense_reader(path, "X"), (stored.chunks or [1])[0]
    else:
        shape, read, chunk = tuple(stored.attrs["shape"]), _sparse_reader(path, stored), 1
    _require_shape(path, shape, (len(samples), len(genes)))
    return Matrix(samples, genes, read, annotations, aliases, chunk=chunk)


def _sparse_reader(path: Path, stored: h5py.Group) -> Callable[[slice], np.ndarray]:
    n_samples, n_genes = map(int, stored.attrs["shape"])
    pointers = stored["indptr"][()]

    def expand(lines: slice, width: int) -> np.ndarray:
        bounds = pointers[lines.start : lines.stop + 1]
        with _opened(path) as file:
            data, indices = (file["X"][name][bounds[0] : bounds[-1]] for name in ("data", "indices"))
        dense = np.zeros((len(bounds) - 1, width), _floats(data[:0]).dtype)
        np.add.at(dense.ravel(), np.repeat(np.arange(len(dense)) * width, np.diff(bounds)) + indices, data)
        return dense

    if stored.attrs["encoding-type"] == "csr_matrix":
        return lambda rows: expand(rows, n_genes)
    step = max(BLOCK_VALUES // n_samples, 1)
    by_gene = stack((expand(slice(at, at + step), n_samples) for at in range(0, n_genes, step)), n_samples)
    return lambda rows: by_gene[:, rows].T


def _frame(group: h5py.Group) -> tuple[pd.Index, dict[str, np.ndarray]]:
    columns = {str(name): _column(group[name]) for name in group.attrs["column-order"]}
    return pd.Index(_column(group[group.attrs["_index"]])), columns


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
