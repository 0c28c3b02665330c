"""Telling the formats apart."""

from pathlib import Path

from dr_models.data import text
from dr_models.data.formats import delimited, geo, gsea, parquet
from dr_models.data.formats.grid import Hints
from dr_models.data.formats.matrix import Matrix
from dr_models.data.unpacking import require_file
from dr_models.errors import UserError
from dr_models.storage.files import format_suffix

_UNREADABLE = (".cel", ".tar", ".zip", ".rds", ".rdata", ".rda", ".mtx", ".bz2", ".xz", ".pdf", ".cls")


def read_matrix(path: Path, hints: Hints) -> Matrix:
    """Read binary formats by their extension, and text by its first line."""
    require_file(path)
    suffix = format_suffix(path)
    if suffix in _UNREADABLE:
        raise UserError(
            f"{path}: a {suffix} file is not read as an expression matrix. Unpack it, or save the matrix as "
            "TSV, CSV, Excel, Parquet or h5ad."
        )
    if suffix in (".h5", ".hdf5", ".h5ad", ".gctx"):
        from dr_models.data.formats.hdf5 import read_hdf5  # h5py is slow to import

        return read_hdf5(path)
    if suffix in (".parquet", ".pq"):
        return parquet.read_parquet(path).oriented(hints)
    if text.is_workbook(path):
        return delimited.read_workbook(path).oriented(hints)
    with text.open_text(path, errors="replace") as file:
        opening = file.read(200).lstrip('" \n')
    if opening.startswith(("!Series_", "!Sample_", "!series_matrix")):
        return geo.read_series_matrix(path)
    if opening.startswith("^"):
        return geo.read_dataset_soft(path)
    if opening.startswith(("#1.2", "#1.3")):
        return gsea.read_gct(path, hints)
    with text.open_text(path) as file:
        return delimited.read_delimited(path, file).oriented(hints)
