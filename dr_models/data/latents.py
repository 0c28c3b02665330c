"""Writing latents as they are computed, in the format that the output's extension names."""

import csv
import gzip
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dr_models.errors import UserError, import_extra
from dr_models.storage.files import as_plain_text

OBSM_KEY = "X_latent"


@dataclass(frozen=True)
class Descriptions:
    """Of the samples and of the latents, for the format that has a place for them."""

    samples: pd.DataFrame
    latents: Callable[[], pd.DataFrame]  # it takes a moment to name a network's


Writer = Callable[[Path, Iterable[pd.DataFrame], Descriptions], None]


def writer_for(path: Path) -> Writer:
    name = path.name.lower()
    if name.removesuffix(".gz").endswith((".tsv", ".txt", ".csv")):
        return _write_text
    if name.endswith(".parquet"):
        return _write_parquet
    if name.endswith(".h5ad"):
        import_extra("anndata", "h5ad")
        return _write_h5ad
    raise UserError(f"{path}: the extension chooses the format. Use .tsv, .csv, .parquet or .h5ad.")


def _write_text(path: Path, blocks: Iterable[pd.DataFrame], _: Descriptions) -> None:
    name = path.name.lower()
    separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
    opener: Any = gzip.open if name.endswith(".gz") else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        for number, block in enumerate(blocks):
            if number == 0:
                file.write(separator.join(["sample", *block.columns]) + "\n")
            ids = as_plain_text(pd.DataFrame({"sample": block.index}))["sample"]
            for sample, row in zip(ids, _joined(block.to_numpy(), separator), strict=True):
                file.write(f"{_quoted(sample, separator)}{separator}{row}\n")


def _joined(values: np.ndarray, separator: str) -> list[str]:
    """Each row as text that reads back exactly; Arrow formats numbers many times faster than pandas."""
    cells = pa.array(values.ravel()).cast(pa.string())
    rows = pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], cells)
    return pc.binary_join(rows, separator).to_pylist()


def _quoted(cell: str, separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow([cell])
    return line.getvalue().removesuffix("\r\n")


def _write_parquet(path: Path, blocks: Iterable[pd.DataFrame], _: Descriptions) -> None:
    tables = (pa.Table.from_pandas(block.rename_axis("sample"), preserve_index=True) for block in blocks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_h5ad(path: Path, blocks: Iterable[pd.DataFrame], descriptions: Descriptions) -> None:
    """The latents are the variables, which scanpy plots by name, and an embedding for its `use_rep`."""
    from dr_models.data.compendium import create_hdf5  # h5py is slow to import

    var = descriptions.latents().set_index("latent").rename_axis(None)
    # A slash in a name would start an HDF5 group.
    obs = descriptions.samples.rename(columns=lambda name: name.replace("/", "_")).apply(_typed)
    anndata = import_extra("anndata", "h5ad")
    with create_hdf5(path, path) as file:
        with anndata.settings.override(allow_write_nullable_strings=True):  # pandas 3's text is nullable
            anndata.io.write_elem(file, "/", anndata.AnnData(obs=obs, var=var))
        file.pop("X", None)
        arrays = [
            file.create_dataset(key, (len(obs), len(var)), np.float32) for key in ("X", f"obsm/{OBSM_KEY}")
        ]
        start = 0
        for block in blocks:
            for array in arrays:
                array[start : start + len(block)] = block.to_numpy()
            start += len(block)
        for array in arrays:
            array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})


def _typed(column: pd.Series) -> pd.Series:
    """Categories to group by, in which an empty cell is missing and no group of its own."""
    return column.mask(column == "").astype("category")
