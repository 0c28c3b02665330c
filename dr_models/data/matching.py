"""Finding each sample's row in a table about samples or patients."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.accessions import barcode_patient
from dr_models.data.formats.quantifiers import sample_name
from dr_models.data.patients import is_patient_column
from dr_models.data.tables import SAMPLE_COLUMNS
from dr_models.data.text import name_key
from dr_models.errors import UserError, examples

_SOME = 2000  # samples, to choose the column of ids by


def match_samples(
    table: pd.DataFrame,
    sample_ids: Iterable[object],
    path: str | Path,
    needed: Collection[str] | None = None,
    complete: bool = True,
    patients: Sequence[str] | None = None,
) -> pd.DataFrame:
    """The table's cells for each sample, in the order of `sample_ids` and indexed by them.

    A sample's rows must agree in the `needed` columns, by default all. Unless the table must be `complete`,
    a sample without a row gets NaN. `patients` lets samples find their patient's row under any id.
    """
    ids = pd.Index([str(name) for name in sample_ids], dtype=object)
    if Path(path).suffix.lower() == ".cls":  # it has no ids, and goes by position
        if len(table) != len(ids):
            raise UserError(f"{path} has {len(table)} labels for {len(ids)} samples. It needs one for each.")
        return table.drop(columns="sample").set_axis(ids)
    column = _id_column(table, ids)
    found = SampleRows(table[column]).find(ids)
    by_patient = next((name for name in table if is_patient_column(name)), None)
    if not any(found) and patients is not None and by_patient:
        column, found = by_patient, SampleRows(table[by_patient]).find(patients)
    absent = np.array([not rows for rows in found])
    if absent.all() or (complete and absent.any()):
        raise NoRows(
            f"{path} has no row for {absent.sum()} of the {len(ids)} samples ({examples(ids[absent])}). Its "
            f"own ids look like {examples(table[column])}. Add the rows or correct the ids."
        )
    described = table if is_patient_column(column) else table.drop(columns=column)
    return merged_rows(described, found, ids, path, needed)


class NoRows(UserError):
    """A table lacks samples that it should describe."""


def merged_rows(
    table: pd.DataFrame,
    found: list[list[int]],
    ids: pd.Index,
    path: str | Path,
    needed: Collection[str] | None,
) -> pd.DataFrame:
    """One row for each sample. GDC has one for each treatment, and ArrayExpress for each file."""
    cells = table.to_numpy(object)
    merged = np.vstack([cells, np.full(cells.shape[1], np.nan, object)])[
        [rows[0] if rows else -1 for rows in found]
    ]
    for sample in (at for at, rows in enumerate(found) if len(rows) > 1):
        rows = cells[found[sample]]
        for column in np.flatnonzero((rows != rows[0]).any(axis=0)):
            values = list({cell.casefold(): cell for cell in rows[::-1, column] if cell}.values())[::-1]
            if len(values) > 1 and (needed is None or table.columns[column] in needed):
                raise UserError(
                    f"{path} has differing rows for {ids[sample]}: {table.columns[column]} is "
                    f"{' and '.join(values[:3])}. Keep one row for each sample."
                )
            merged[sample, column] = "; ".join(values)
    return pd.DataFrame(merged, ids, table.columns, dtype=object)


class SampleRows:
    """Finds samples in a column of ids: exactly, as R or Excel changed them, or as part of a barcode."""

    def __init__(self, listed: pd.Series) -> None:
        self._name = str(listed.name)
        self._exact: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(listed):
            self._exact[
                sample_name(Path(name)) if name_key(self._name) == "filename" and name else name
            ].append(row)
        self._exact.pop("", None)

    def find(self, ids: Sequence[str] | pd.Index) -> list[list[int]]:
        """Each sample's rows."""
        found = [self._exact.get(name, []) for name in ids]
        if all(found) or (self._exact.keys() <= set(ids) and not is_patient_column(self._name)):
            return found
        keys = list(map(_sample_key, ids))
        n_spellings = Counter(dict(zip(ids, keys, strict=True)).values())
        return [
            rows or (n_spellings[key] == 1 and self._loose.get(key)) or self._related(key)
            for rows, key in zip(found, keys, strict=True)
        ]

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        keys = Counter(map(_sample_key, self._exact))
        return {key: rows for name, rows in self._exact.items() if keys[key := _sample_key(name)] == 1}

    @cached_property
    def _longer_barcodes(self) -> dict[str, list[int]]:
        longer: dict[str, list[int]] = defaultdict(list)
        for key, rows in self._loose.items():
            for start in _starts(key) if barcode_patient(key) else ():
                longer[start] += rows
        return longer

    def _related(self, key: str) -> list[int]:
        """TCGA-A1-A0SB-01A is TCGA-A1-A0SB-01 and belongs to TCGA-A1-A0SB, as P7-T1 does to P7."""
        if barcode_patient(key) or is_patient_column(self._name):
            shorter = next(filter(None, map(self._loose.get, _starts(key))), None)
            return self._longer_barcodes.get(key) or shorter or []
        return []


def _starts(key: str) -> Iterator[str]:
    """The leading parts of an id, longest first. TCGA's vial, the A of 01A, is a part of its own."""
    ends = [part.start() for part in re.finditer(r"[._]", key)]
    if vial := re.match(r"tcga\.\w\w\.\w{4}\.\d\d(?=[a-z])", key):
        ends.append(vial.end())
    return (key[:end] for end in sorted(ends, reverse=True))


def _id_column(table: pd.DataFrame, ids: pd.Index) -> str:
    """The first column that is named as sample ids and has some of them, or else the one with the most."""
    keys = {name: name_key(name) for name in table}
    named = [name for key in SAMPLE_COLUMNS for name in table if keys[name] == key]
    some = ids[:: len(ids) // _SOME + 1]

    def n_found(name: str) -> int:
        return sum(map(bool, SampleRows(table[name]).find(some)))

    if first := next(filter(n_found, named), None):
        return first
    # Samples that are merely numbered must not find themselves among the ages.
    others = [name for name in table if 4 * table[name].nunique() >= len(table) or keys[name].endswith("id")]
    if named and some.str.isdecimal().all():
        others = []
    return max([*named, *others] or table.columns, key=lambda name: (n_found(name), table[name].nunique()))


def _sample_key(name: object) -> str:
    """An id without letter case, leading zeros, or R's X prefix and full stops."""
    key = re.sub(r"^x?0*(?=\d)", "", re.sub(r"[-\s]", ".", str(name).strip().lower()))
    return key.replace("_", ".") if key.startswith(("tcga_", "gtex_")) else key
