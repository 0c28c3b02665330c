"""From whatever is given as training data to a compendium file."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.compendium import is_compendium, write_compendium
from dr_models.data.options import StudyOptions
from dr_models.data.patients import within
from dr_models.data.simulate import BUILT_IN, BUILT_IN_SAMPLES, Simulation
from dr_models.data.study import Study, StudyReader
from dr_models.storage.cache import Cache


def as_compendium(data: object, cache: Cache) -> Path:
    """The path of a compendium as it is; anything else is written to the cache. None is the simulated one."""
    if data is None:
        return cache.folder("simulated", [], _simulate) / "simulated.h5"
    if isinstance(data, str | PathLike) and is_compendium(path := Path(data).expanduser().absolute()):
        return path
    study = data if isinstance(data, Study) else StudyReader(data, StudyOptions()).load()
    values, genes = study.expression.to_numpy(np.float32), study.expression.columns.tolist()
    # Each patient has a name of their own by now, which must hold across the studies of `data`.
    samples = within(study.patients, study.name).to_frame("patient").assign(sample=study.patients.index)
    samples["study"] = (
        study.annotations.get("study", pd.Series("", samples.index)).replace("", study.name).to_numpy()
    )

    def write(folder: Path) -> None:
        with write_compendium(folder / "study.h5", genes, samples, study.probes) as writer:
            writer.append(np.nan_to_num(values), ~np.isnan(values))

    return cache.folder("study", [values, genes, samples.to_dict("list"), study.probes], write) / "study.h5"


def _simulate(folder: Path) -> None:
    Simulation(**BUILT_IN).write_compendium(folder / "simulated.h5", BUILT_IN_SAMPLES)
