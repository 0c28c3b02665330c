"""From whatever is given as training data to a compendium file."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.compendium import write_compendium
from dr_models.data.simulate import BUILT_IN, BUILT_IN_SAMPLES, Simulation
from dr_models.errors import UserError, examples
from dr_models.storage.cache import Cache


def as_compendium(data: object, cache: Cache) -> Path:
    """The path of a compendium as it is; anything else is written to the cache. None is the simulated one."""
    if isinstance(data, str | PathLike):
        return Path(data).expanduser().absolute()
    if data is None:
        return cache.folder("simulated", [], _simulate) / "simulated.h5"
    if not isinstance(data, pd.DataFrame):
        raise UserError(f"data is a {type(data).__name__}. Give a compendium's path, or a log2 DataFrame.")
    return _cached(data, pd.DataFrame({"sample": data.index.astype(str), "study": "study"}), cache)


def _simulate(folder: Path) -> None:
    Simulation(**BUILT_IN).write_compendium(folder / "simulated.h5", BUILT_IN_SAMPLES)


def _cached(expression: pd.DataFrame, samples: pd.DataFrame, cache: Cache) -> Path:
    """`samples` has the columns that write_compendium takes."""
    if len(text := expression.select_dtypes(exclude="number").columns):
        raise UserError(f"The columns {examples(text)} of data are not numbers. Give samples x genes alone.")
    values, genes = expression.to_numpy(np.float32, na_value=np.nan), expression.columns.astype(str).tolist()
    if np.isinf(values).any():
        raise UserError("data has infinite values. If they are logs of zero, take log2(x + 1) instead.")

    def write(folder: Path) -> None:
        with write_compendium(folder / "study.h5", genes, samples) as writer:
            writer.append(np.nan_to_num(values), ~np.isnan(values))

    return cache.folder("study", [values, genes, samples.to_dict("list")], write) / "study.h5"
