"""The forms in which a study can be given."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from dr_models.data import scale as scales
from dr_models.data.formats import memory, sample_files
from dr_models.data.formats.detect import read_matrix
from dr_models.data.formats.grid import Hints
from dr_models.data.formats.matrix import Matrix
from dr_models.errors import UserError

# A file, a folder or list of files with one sample each, a DataFrame or an AnnData.
Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | pd.DataFrame | Any


def open_source(source: Source, hints: Hints, others: Sequence[Path]) -> tuple[Path, bool, Matrix]:
    """The source's path, or a name for it; whether that is a place on disk; and its matrix."""
    if isinstance(source, pd.DataFrame):
        matrix = memory.read_frame(source, name := Path("DataFrame"), hints)
        matrix.is_array = bool(source.attrs.get(scales.FROM_ARRAY))
        return name, False, matrix
    if memory.is_anndata(source):
        return (name := Path("AnnData")), False, memory.read_anndata(source, name)
    paths = as_paths(source)
    if len(paths) == 1 and not paths[0].is_dir():
        return paths[0], True, read_matrix(paths[0], hints)
    files = [
        file
        for path in paths
        for file in (sample_files.list_folder(path, others) if path.is_dir() else [path])
    ]
    folder = paths[0] if len(paths) == 1 else sample_files.common_folder(paths)
    return folder, True, sample_files.read_sample_files(files, hints)


def as_paths(source: Source) -> list[Path]:
    """The files or folders that a source names."""
    items = (
        [source] if isinstance(source, str | PathLike) or not isinstance(source, Iterable) else list(source)
    )
    if not items or not all(isinstance(item, str | PathLike) for item in items):
        raise UserError(
            f"A study is a file, a folder or list of files, a DataFrame or an AnnData, and this is "
            f"{'an empty' if not items else 'a'} {type(source).__name__}."
        )
    return [Path(item).expanduser() for item in items]
