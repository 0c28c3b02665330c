"""Which samples belong together, and so must never lie on both sides of a split."""

import logging

import numpy as np
import pandas as pd

from dr_models.data.fingerprints import fingerprint, first_copies, row_digests
from dr_models.data.tables import with_names

log = logging.getLogger(__name__)

PATIENT_COLUMNS = ("patient", "patient_id")
_LOCAL_ID = r"\D*\d{0,4}\D?"


def named_patients(table: pd.DataFrame, column: str | None = None) -> pd.Series:
    """Each sample's patient, from `column` or else one of the usual names; "" where the table has none."""
    names = [column] if column else PATIENT_COLUMNS
    table, patients = with_names(table, names), pd.Series("", table.index, dtype=object)
    for name in (name for name in names if name in table):
        patients = patients.mask(patients == "", table[name].to_numpy())
    return patients


def distinctive(patients: pd.Series) -> frozenset[str]:
    """The ids, such as TCGA-A1-A0SB, that two studies would not both make up, as they might ctrl_7."""
    return frozenset(patients[~patients.str.fullmatch(_LOCAL_ID)])


def find_patients(log2: pd.DataFrame, named: pd.Series) -> np.ndarray:
    """A number for each patient. Copies of a sample are one patient's, whatever their names."""
    values = log2.to_numpy()
    first = first_copies(fingerprint(values, log2.columns), row_digests(values))
    if n_copies := np.count_nonzero(first != np.arange(len(first))):
        log.warning("%d samples are copies of others. Each stays with its original in every split.", n_copies)
    return linked(first, named.str.casefold().where(named != "").to_numpy())


def linked(*labellings: np.ndarray) -> np.ndarray:
    """Number the groups of samples that any chain of equal labels joins; NaN joins nothing."""
    from scipy.sparse import coo_array, csgraph  # `prepare` need not wait for this import

    n_samples = len(labellings[0])
    rows, firsts = [], []
    for labels in labellings:
        codes = pd.factorize(labels)[0]
        rows.append(labelled := np.flatnonzero(codes >= 0))
        firsts.append(labelled[np.unique(codes[labelled], return_index=True)[1]][codes[labelled]])
    edges = np.concatenate(rows), np.concatenate(firsts)
    graph = coo_array((np.ones(len(edges[0])), edges), (n_samples, n_samples))
    return csgraph.connected_components(graph, directed=False)[1].astype(int)
