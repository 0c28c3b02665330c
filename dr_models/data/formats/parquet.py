"""Parquet tables, either way round."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dr_models.data.formats.columns import is_annotation
from dr_models.data.formats.grid import Grid
from dr_models.data.formats.matrix import BLOCK_VALUES, stack
from dr_models.errors import UserError


def read_parquet(path: Path) -> Grid:
    try:
        with pq.ParquetFile(path) as file:
            return _read(path, file)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}). Copy or write it again.") from error


def _read(path: Path, file: pq.ParquetFile) -> Grid:
    schema = file.schema_arrow
    # pandas stores its index last; one that only counts rows is a description and no column.
    index = [
        name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)
    ]
    others = [field for field in schema if field.name not in index]
    words = index + [
        field.name for field in others if not _is_numeric(field.type) or is_annotation(field.name)
    ]
    places = [at for at, name in enumerate(schema.names) if name not in words]
    text = {
        "" if name.startswith("__index_level_0") else name: _as_text(column)
        for name, column in zip(words, file.read(words).select(words).columns, strict=True)
    }

    def blocks() -> Iterator[np.ndarray]:
        for batch in file.iter_batches(max(4 * BLOCK_VALUES // len(places), 1)):
            yield batch.select(places).to_tensor(null_to_nan=True).to_numpy()

    names = schema.names
    return Grid(
        path, [names[at].strip() for at in places], stack(blocks() if places else [], len(places)), text
    )


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _as_text(column: pa.ChunkedArray) -> np.ndarray:
    return np.array(["" if cell is None else str(cell).strip() for cell in column.to_pylist()], object)
