"""Reading an expression file of any supported format."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dr_models.data.compendium import open_compendium
from dr_models.data.tables import match_samples, read_table


@dataclass(frozen=True)
class Study:
    expression: pd.DataFrame
    annotations: pd.DataFrame


def read_study(path: str | Path, probes: str | Path | None = None, orientation: str | None = None) -> Study:
    path = Path(path)
    if path.suffix == ".h5":
        file = open_compendium(path)
        blocks = [pd.DataFrame(values, columns=file.genes) for _, values in file.blocks()]
        frame = pd.concat(blocks).set_axis(file.samples["sample"])
    else:
        frame = pd.read_csv(path, sep="," if ".csv" in path.suffixes else "\t", index_col=0)
        frame = frame.T if orientation == "genes-in-rows" or frame.shape[0] > frame.shape[1] else frame
    beside = path.with_suffix(".samples.tsv")
    if beside.is_file():
        return Study(frame, match_samples(read_table(beside), frame.index, beside).drop(columns="sample"))
    return Study(frame, pd.DataFrame(index=frame.index))


def read_expression(
    path: str | Path, probes: str | Path | None = None, orientation: str | None = None
) -> pd.DataFrame:
    return read_study(path, probes, orientation).expression
