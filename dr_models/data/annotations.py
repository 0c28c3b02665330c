"""What the files beside a study, and a table of labels, say about its samples."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.data.formats.gsea import read_cls
from dr_models.data.matching import match_samples
from dr_models.data.patients import named_patients
from dr_models.data.tables import as_text, read_table, with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

SAMPLES_SUFFIX = ".samples.tsv"


def study_id(path: Path) -> str:
    """The file's name without its extensions."""
    return path.absolute().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


def tables_beside(path: Path, n_samples: int) -> list[Path]:
    """A CLS file, refine.bio's metadata and `<id>.samples.tsv`, where they exist; the later wins."""
    path, name = path.absolute(), study_id(path)
    names = [
        f"metadata_{name}.tsv",
        name.partition("_series_matrix")[0] + SAMPLES_SUFFIX,
        name + SAMPLES_SUFFIX,
    ]
    tables = [table for table in map(path.with_name, dict.fromkeys(names)) if table.is_file()]
    if (classes := path.with_name(f"{name}.cls")).is_file():
        return [classes, *tables]
    # GSEA's examples have Leukemia.cls for Leukemia_hgu95av2.gct.
    classes = path.with_name(f"{name.partition('_')[0]}.cls")
    return [classes, *tables] if classes.is_file() and len(read_cls(classes)) == n_samples else tables


def with_table(annotations: pd.DataFrame, source: Any, needed: Sequence[str]) -> pd.DataFrame:
    """The annotations and the columns of another table, which win. Its rows must agree in `needed` columns.

    `source` is a file, a DataFrame, a Series or mapping from sample to label, or the labels in order.
    """
    samples, name = annotations.index, source if isinstance(source, Path) else "labels"
    table = read_table(source, expected=needed) if isinstance(source, Path) else _as_table(source, samples)
    if name == "labels" and needed and list(table.columns) == ["sample", "label"]:
        table = table.rename(columns={"label": needed[0]})
    table = with_names(table, dict.fromkeys([*needed, "label", "patient", "study"]))
    patients = named_patients(annotations).tolist()
    rows = match_samples(table, samples, name, {*needed, "patient"}, complete=False, patients=patients)
    if len(absent := samples[rows.isna().any(axis=1).to_numpy()]):
        log.warning("%s has no row for %d of the samples (%s).", name, len(absent), examples(absent))
    columns = {column: cells.where(cells.notna(), "").to_numpy(object) for column, cells in rows.items()}
    for column in (
        {"patient", "study"} & columns.keys() & set(annotations)
    ):  # a gap must not undo what is known
        columns[column] = annotations[column].mask(columns[column] != "", columns[column]).to_numpy(object)
    return pd.DataFrame(dict(annotations.items()) | columns, samples, dtype=object)


def _as_table(labels: Any, samples: pd.Index) -> pd.DataFrame:
    if isinstance(labels, Mapping):
        labels = pd.Series(labels)
    elif not isinstance(labels, pd.DataFrame | pd.Series) or _is_by_position(labels, samples):
        if (n_labels := np.size(labels)) != len(samples):
            raise UserError(f"There are {n_labels} labels for {len(samples)} samples. Give one for each.")
        labels = pd.Series(list(labels), samples)
    table = labels.to_frame("label") if isinstance(labels, pd.Series) else labels
    has_ids = "sample" in table or (
        table is labels and isinstance(table.index, pd.RangeIndex) and samples[0] != "0"
    )
    return as_text(table if has_ids else table.rename_axis("sample").reset_index())


def _is_by_position(labels: pd.DataFrame | pd.Series, samples: pd.Index) -> bool:
    """A Series that only counts its rows, unless those numbers are the samples' ids."""
    is_counted = isinstance(labels, pd.Series) and isinstance(labels.index, pd.RangeIndex)
    return is_counted and not samples.isin(labels.index.astype(str)).all()
