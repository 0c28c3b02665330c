"""Files beside an expression file that describe its samples."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.formats.gsea import read_cls
from dr_models.data.tables import SampleRows, match_samples, read_table, with_names
from dr_models.errors import examples

log = logging.getLogger(__name__)

SAMPLES_SUFFIX = ".samples.tsv"


def study_id(path: Path) -> str:
    """The file's name without its extensions."""
    return Path(path.name.removesuffix(".gz")).stem


def annotations_beside(path: Path, samples: pd.Index) -> dict[str, np.ndarray]:
    """The columns of a CLS file, of refine.bio's metadata and of `<id>.samples.tsv`; the later wins."""
    name = study_id(path)
    columns: dict[str, np.ndarray] = {}
    if (classes := _cls_beside(path, len(samples))) is not None:
        columns["label"] = match_samples(read_table(classes), samples, classes)["label"].to_numpy()
    names = [
        f"metadata_{name}.tsv",
        name.partition("_series_matrix")[0] + SAMPLES_SUFFIX,
        name + SAMPLES_SUFFIX,
    ]
    for table in map(path.with_name, dict.fromkeys(names)):
        if table.is_file():
            columns |= _columns(table, samples)
    return columns


def _cls_beside(path: Path, n_samples: int) -> Path | None:
    """The CLS file of the same name or, as in GSEA's examples, Leukemia.cls for Leukemia_hgu95av2.gct."""
    name = study_id(path)
    if (same := path.with_name(f"{name}.cls")).is_file():
        return same
    shorter = path.with_name(f"{name.partition('_')[0]}.cls")
    return shorter if shorter.is_file() and len(read_cls(shorter)) == n_samples else None


def _columns(path: Path, samples: pd.Index) -> dict[str, np.ndarray]:
    table = with_names(read_table(path, ["sample"]), ["label", "patient", "study"])
    rows = SampleRows(table["sample"], table, path).find(samples)
    if (rows < 0).all():
        match_samples(table, samples, path)  # raises, showing both sides' ids
    if (rows < 0).any():
        log.warning("%s has no row for %s.", path, examples(samples[rows < 0]))
    return {name: np.append(table[name].to_numpy(object), "")[rows] for name in table if name != "sample"}
