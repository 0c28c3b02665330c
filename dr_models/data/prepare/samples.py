"""Quality control of the samples: copies, repeated ids and outliers."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dr_models.data.text import made_unique

MAX_ANNOTATIONS = 50
_ALWAYS = ("sample", "study", "patient", "also_in", "label")
_ACCESSION = r"GSM\d+|[SED]R[RX]\d+"
_MIN_STUDY = 6  # samples needed to call one of them an outlier


def join_tables(tables: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    """One table with the best-filled columns, as every study has its own; and the columns left out."""
    filled: Counter[str] = Counter()
    for table in tables:
        filled.update(dict(zip(table.columns, (table.to_numpy() != "").sum(axis=0), strict=True)))
    others = [name for name, n in filled.most_common() if n and name not in (*_ALWAYS, "outlier")]
    names = [*_ALWAYS, *others[:MAX_ANNOTATIONS]]
    cells = np.concatenate([table.reindex(columns=names, fill_value="").to_numpy(object) for table in tables])
    joined = pd.DataFrame(cells, columns=names, dtype=object)
    return joined if filled["label"] else joined.drop(columns="label"), others[MAX_ANNOTATIONS:]


def merge_copies(samples: pd.DataFrame, first: np.ndarray) -> None:
    """Let each sample that stays record the studies of its copies, and their patient if it has none."""
    for rows in _groups(first):
        _link_studies(samples, rows)
        patients = samples["patient"].iloc[rows]
        samples.loc[rows[0], "patient"] = next(filter(None, patients), "")


def link_accessions(samples: pd.DataFrame) -> int:
    """Tie together samples of one accession whose values differ: one array, processed in two ways."""
    ids = samples["sample"]
    numbers = np.where(ids.str.fullmatch(_ACCESSION), pd.factorize(ids)[0], -1 - np.arange(len(ids)))
    groups = _groups(numbers)
    for rows in groups:
        _link_studies(samples, rows)
        patients = samples["patient"].iloc[rows]
        samples.loc[rows, "patient"] = patients.mask(
            patients == "", next(filter(None, patients), ids[rows[0]])
        )
    return len(groups)


def _groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows of each number that occurs more than once."""
    rows = np.flatnonzero(pd.Index(numbers).duplicated(keep=False))
    return [rows[places] for places in pd.Series(rows).groupby(numbers[rows]).indices.values()]


def _link_studies(samples: pd.DataFrame, rows: np.ndarray) -> None:
    own = samples["study"].iloc[rows].tolist()
    studies = set(own).union(*(json.loads(cell or "[]") for cell in samples["also_in"].iloc[rows]))
    samples.loc[rows, "also_in"] = [
        json.dumps(sorted(studies - {s})) if len(studies) > 1 else "" for s in own
    ]


def unique_ids(samples: pd.DataFrame) -> list[str]:
    """The sample ids, with `study:` before those that an earlier sample has."""
    ids = samples["sample"]
    return made_unique(ids.mask(ids.duplicated(), samples["study"] + ":" + ids))


def outlyingness(prints: np.ndarray, studies: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's distance from its study's median profile, over the usual one; and whether it stands out.

    An outlier is more than twice as far as usual, and beyond Tukey's outer fence.
    """
    ratios, flagged = np.full(len(prints), np.nan), np.zeros(len(prints), bool)
    for rows in studies.groupby(studies).indices.values():
        if len(rows) < _MIN_STUDY:
            continue
        values = np.ma.masked_invalid(prints[rows].astype(np.float32))
        distances = np.sqrt(((values - np.ma.median(values, axis=0)) ** 2).mean(axis=1)).filled(0)
        low, usual, high = np.quantile(distances, [0.25, 0.5, 0.75])
        if usual > 0:
            ratios[rows] = distances / usual
            flagged[rows] = distances > max(2 * usual, high + 3 * (high - low))
    return ratios, flagged
