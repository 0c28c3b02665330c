"""A DataFrame or an AnnData that is already in memory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.data.formats.columns import is_annotation
from dr_models.data.formats.grid import SAMPLES_IN_ROWS, Grid, Hints, is_varied
from dr_models.data.formats.matrix import Matrix, Rows
from dr_models.data.scale import log_scale
from dr_models.data.tables import as_text, to_numbers
from dr_models.data.text import MISSING, is_number
from dr_models.errors import UserError


def is_anndata(source: object) -> bool:
    return all(hasattr(source, name) for name in ("X", "obs", "var", "uns"))


def read_frame(frame: pd.DataFrame, name: Path, hints: Hints) -> Matrix:
    """Read it as the same table in a file would be; where that leaves doubt, its rows are the samples."""
    names = [str(column).strip() for column in frame.columns.tolist()]
    is_numeric = np.array([kind.kind in "fiu" for kind in frame.dtypes], bool)
    frame = frame.set_axis(range(len(names)), axis=1)
    for at in np.flatnonzero(~is_numeric):  # transposing a table with any text makes all its columns objects
        cells = as_text(frame[[at]]).iloc[:, 0].rename(names[at])
        if frame[at].dtype == object and all(is_number(cell) or cell.lower() in MISSING for cell in cells):
            frame[at], is_numeric[at] = to_numbers(cells), True
    is_numeric &= np.array([not is_annotation(column) for column in names], bool)
    words = as_text(frame.loc[:, ~is_numeric])
    text = {names[int(at)]: cells.to_numpy(object) for at, cells in words.items()}
    has_ids = any(is_varied(cells) and is_annotation(name) for name, cells in text.items())
    if not (has_ids and isinstance(frame.index, pd.RangeIndex)):
        text = {"": np.array(list(map(str, frame.index)), object)} | text
    numbers = frame if is_numeric.all() else frame.loc[:, is_numeric]
    is_single = len(numbers.columns) and (numbers.dtypes == np.float32).all()
    values = numbers.to_numpy(np.float32 if is_single else np.float64, copy=True, na_value=np.nan)
    grid = Grid(name, np.array(names, object)[is_numeric].tolist(), values, text)
    return grid.oriented(replace(hints, usual_orientation=SAMPLES_IN_ROWS))


def read_anndata(data: Any, name: Path) -> Matrix:
    if data.X is None:
        raise UserError(f"{name} has no X. Set adata.X to the layer that holds the expression.")

    def read(rows: Rows) -> np.ndarray:
        values = data.X[rows]
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
        return values.astype(np.result_type(values.dtype, np.float32))

    obs, var = (
        {key: cells.to_numpy(object) for key, cells in as_text(t).items()} for t in (data.obs, data.var)
    )
    scale = "auto"
    if "log1p" in data.uns:
        record = data.uns["log1p"]
        scale = log_scale(record.get("base") if isinstance(record, Mapping) else None, str(name))
    samples, genes = (pd.Index(list(map(str, table.index)), dtype=object) for table in (data.obs, data.var))
    return Matrix(samples, genes, read, obs, var, scale)
