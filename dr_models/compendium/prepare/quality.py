"""Quality control of the samples: copies, repeated ids and outliers."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.data.accessions import accession
from dr_models.data.fingerprints import fingerprint, first_copies, row_digests, sure_copies
from dr_models.data.patients import linked
from dr_models.data.text import made_unique

MIN_COVERAGE = 0.25  # the share of the compendium's genes that a sample must have
MAX_ANNOTATIONS = 50
_ALWAYS = ("sample", "study", "patient", "also_in", "label")
_MIN_STUDY = 6  # samples needed to call one of them an outlier


def join_tables(tables: Sequence[pd.DataFrame], kept: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """One table with the `kept` and the best-filled columns, as each study has its own; and the others."""
    filled: Counter[str] = Counter()
    for table in tables:
        filled.update(dict(zip(table.columns, (table.to_numpy() != "").sum(axis=0), strict=True)))
    earlier = [name for name in kept if name not in (*_ALWAYS, "outlier")]
    others = [name for name, n in filled.most_common() if n and name not in (*_ALWAYS, "outlier", *earlier)]
    room = max(MAX_ANNOTATIONS - len(earlier), 0)
    names = [*_ALWAYS, *earlier, *others[:room]]
    cells = np.concatenate([table.reindex(columns=names, fill_value="").to_numpy(object) for table in tables])
    joined = pd.DataFrame(cells, columns=names, dtype=object)
    return joined if filled["label"] else joined.drop(columns="label"), others[room:]


@dataclass(frozen=True)
class Survey:
    means: np.ndarray  # of each gene
    prints: np.ndarray  # for each sample: its fingerprint,
    digests: np.ndarray  # a hash of all its values,
    coverage: np.ndarray  # the share of genes that it has,
    centred: np.ndarray  # and whether it looks like ratios


def survey(blocks: Iterable[np.ndarray], genes: list[str]) -> Survey:
    prints, digests, coverage, centred = [], [], [], []
    sums, counts = np.zeros(len(genes)), np.zeros(len(genes), int)
    for values in blocks:
        measured = ~np.isnan(values)
        prints.append(fingerprint(values, genes))
        digests.append(row_digests(values))
        is_whole = measured.all()
        known = values if is_whole else np.where(measured, values, 0)
        n_measured = np.count_nonzero(measured, axis=1)
        coverage.append(n_measured / len(genes))
        is_low = known.sum(axis=1) < 2 * n_measured  # log CPM has negative values too, but a higher mean
        centred.append(is_low & (np.count_nonzero(values < 0, axis=1) > 0.25 * n_measured))
        sums += known.sum(axis=0)
        counts += len(values) if is_whole else measured.sum(axis=0)
    means = (sums / counts).astype(np.float32)
    return Survey(means, *map(np.concatenate, (prints, digests, coverage, centred)))


def screen(
    table: pd.DataFrame, found: Survey, fetch: Callable[[np.ndarray, slice], np.ndarray]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of the samples that stay, and what was found out about every sample.

    `fetch` gives the values of some rows and genes.
    """
    usable = found.coverage >= MIN_COVERAGE
    # A sample that goes anyway must not take its fuller copy with it.
    prints = np.where(usable[:, None], found.prints, np.nan)
    alike = first_copies(prints, found.digests)
    first = sure_copies(alike, found.digests, fetch, len(found.means))
    stays = usable & (first == np.arange(len(first)))
    distances, outliers = _outlyingness(prints, table["study"].where(stays))

    _merge_copies(table, first)
    samples = table.assign(outlier=np.where(outliers, "yes", ""))[stays].reset_index(drop=True)
    _tie_together(samples, alike[stays])
    samples["sample"] = _unique_ids(samples)
    return samples, table[["sample", "study"]].assign(
        coverage=found.coverage,
        stays=stays,
        first=first,
        distance=distances,
        outlier=outliers,
        doubtful=stays & (alike != first),
    )


def _merge_copies(samples: pd.DataFrame, first: np.ndarray) -> None:
    """Let each sample that stays record the studies of its copies, and their patient if it has none."""
    for rows in _groups(first):
        _link_studies(samples, rows)
        patients = samples["patient"].iloc[rows]
        samples.loc[rows[0], "patient"] = next(filter(None, patients), "")


def _tie_together(samples: pd.DataFrame, alike: np.ndarray) -> None:
    """Give one patient to samples that may be copies, or that are one array processed in two ways."""
    ids = samples["sample"].map(accession)
    for rows in _groups(linked(alike, ids.to_numpy())):
        _link_studies(samples, rows)
        patients = samples["patient"].iloc[rows]
        name = next(
            filter(None, patients), ids[rows[0]] if pd.notna(ids[rows[0]]) else samples["sample"][rows[0]]
        )
        samples.loc[rows, "patient"] = patients.mask(patients == "", name)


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


def _unique_ids(samples: pd.DataFrame) -> list[str]:
    """The sample ids, with `study:` before those that an earlier sample has."""
    ids = samples["sample"]
    return made_unique(ids.mask(ids.duplicated(), samples["study"] + ":" + ids))


def _outlyingness(prints: np.ndarray, studies: pd.Series) -> tuple[np.ndarray, np.ndarray]:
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
