"""Which samples belong together, and so must never lie on both sides of a split."""

import numpy as np
import pandas as pd

from dr_models.data.tables import with_names

PATIENT_COLUMNS = ("patient", "patient_id")


def named_patients(table: pd.DataFrame, column: str | None = None) -> pd.Series:
    """Each sample's patient, from `column` or else one of the usual names; "" where the table has none."""
    names = [column] if column else PATIENT_COLUMNS
    table, patients = with_names(table, names), pd.Series("", table.index, dtype=object)
    for name in (name for name in names if name in table):
        patients = patients.mask(patients == "", table[name].to_numpy())
    return patients


def find_patients(features: pd.DataFrame, named: pd.Series) -> np.ndarray:
    """A number for each patient. Samples with identical values are one patient's, whatever their names."""
    from scipy.cluster.hierarchy import DisjointSet  # `prepare` need not wait for this import

    rows = range(len(features))
    patients = DisjointSet(rows)
    first_row: dict[object, int] = {}
    for row, values, name in zip(rows, features.to_numpy(), named, strict=True):
        for key in filter(None, (hash(values.tobytes()), name.casefold())):
            patients.merge(row, first_row.setdefault(key, row))
    return pd.factorize(np.array([patients[row] for row in rows]))[0]
