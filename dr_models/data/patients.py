"""The one rule for which samples belong together, and so must never lie on both sides of a split."""

import logging
import re

import numpy as np
import pandas as pd

from dr_models.data.accessions import accession, barcode_patient
from dr_models.data.fingerprints import fingerprint, first_copies, row_digests, sure_copies
from dr_models.data.text import UNKNOWN, made_unique, name_key

log = logging.getLogger(__name__)

NO_COLUMN = "none"  # as the name of the patients' column: use none of the table's

_ID = r"(id|ids|identifier|number|num|no|nr|code|name|barcode|uuid)"
_PATIENT_COLUMN = re.compile(
    rf"(bcr|unique|u)?(patient|subject|subj|donor|individual|participant|person|volunteer|animal|mouse){_ID}?"
    rf"|(cases?|pat|pt|indiv)(submitter)?{_ID}|submitterid"
)
_WRAPPED = re.compile(
    r"(?:characteristics|factorvalue|comment)\[(.*)\]|(?:characteristicsch1|refinebio)?(.*?)(?::ch1)?"
)
# GEO's "individual: healthy control" names a group, and no one person.
_GROUP_WORDS = re.compile(r"\D*(control|healthy|normal|patient|case|disease|tumou?r|cancer)s?( \D{2,})?")
_LOCAL_ID = re.compile(r"\D*\d{0,4}\D?")


def is_patient_column(key: str) -> bool:
    """Whether a column's name, as `name_key` leaves it, is one that people give to ids of patients."""
    wrapped = _WRAPPED.fullmatch(key)
    return bool(wrapped and _PATIENT_COLUMN.fullmatch(wrapped[1] or wrapped[2] or ""))


def named_patients(table: pd.DataFrame, column: str | None = None) -> pd.Series:
    """Each sample's patient as a barcode or the table names them, or "". The index holds the sample ids."""
    names = pd.Series("", table.index, dtype=object)
    for given in _namings(table, column):
        names = names.mask(names == "", given)
    return names


def _namings(table: pd.DataFrame, column: str | None) -> list[np.ndarray]:
    """Every way in which the samples' patients are named, best first."""
    if column is None:
        columns = sorted((name for name in table if is_patient_column(name_key(name))), key="patient".__ne__)
    else:
        columns = [] if column == NO_COLUMN else [column]
    namings = [np.array([barcode_patient(str(sample)) or "" for sample in table.index], object)]
    for name in columns:
        codes, cells = pd.factorize(table[name].to_numpy(object))
        namings.append(np.array([_as_name(cell, is_stated=bool(column)) for cell in cells], object)[codes])
    return sorted(namings, key=lambda names: not any(map(barcode_patient, names[:20])))


def _as_name(cell: str, is_stated: bool) -> str:
    word = cell.strip().casefold()
    is_nobody = word in UNKNOWN or (not is_stated and _GROUP_WORDS.fullmatch(word))
    return "" if is_nobody else barcode_patient(cell) or cell.strip()


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]+", "-", name.casefold())


def is_distinctive(name: str) -> bool:
    """Whether two studies would not both make this id up, as they might ctrl_7 but not TCGA-A1-A0SB."""
    return bool(barcode_patient(name)) or not _LOCAL_ID.fullmatch(name)


def distinctive(table: pd.DataFrame, column: str | None = None) -> frozenset[str]:
    """The patients of these samples that would be the same people in any other study."""
    return frozenset(
        _key(name) for names in _namings(table, column) for name in names if is_distinctive(name)
    )


def group_samples(table: pd.DataFrame, first_copy: np.ndarray, column: str | None = None) -> np.ndarray:
    """A number for each patient, for samples whose ids are the table's index.

    Samples belong together if they are copies, or share an accession, a barcode's patient or a patient's id
    in any letter case. An id that is not distinctive holds only within its `study`.
    """
    studies = table["study"].to_numpy(object) if "study" in table else np.full(len(table), "")
    labellings = [first_copy, np.array([accession(str(sample)) for sample in table.index], object)]
    # One column may name a patient in some rows, and another column in the rest.
    for names in [*_namings(table, column), named_patients(table, column)]:
        keys = [
            (_key(name) if is_distinctive(name) else f"{study}\t{_key(name)}") if name else None
            for name, study in zip(names, studies, strict=True)
        ]
        labellings.append(np.array(keys, object))
    return linked(*labellings)


def find_patients(
    log2: pd.DataFrame, table: pd.DataFrame, column: str | None = None, for_splits: bool = True
) -> pd.Series:
    """A name for each sample's patient: the one given, or else the id of that patient's first sample.

    Samples that may be copies or may be close replicates are one patient's only `for_splits`.
    """
    values = log2.to_numpy()
    first = first_copies(fingerprint(values, log2.columns), digests := row_digests(values))
    if not for_splits:
        first = sure_copies(first, digests, lambda rows, genes: values[rows, genes], values.shape[1])
    if n_copies := np.count_nonzero(first != np.arange(len(first))):
        log.warning("%d samples may be copies of others. Each counts as its like's patient.", n_copies)
    groups = group_samples(table, first, column)
    given = named_patients(table, column).to_numpy()
    rows = pd.Series(np.argsort(given == "", kind="stable"))
    speakers = rows.groupby(groups[rows]).first().to_numpy()
    names = made_unique(given[row] or str(table.index[row]) for row in speakers)
    return pd.Series(np.array(names, object)[groups], table.index, dtype=object, name="patient")


def linked(*labellings: np.ndarray) -> np.ndarray:
    """Number, in order, the groups of samples that any chain of equal labels joins; NaN joins nothing."""
    groups = np.arange(len(labellings[0]))
    members = [np.flatnonzero(pd.notna(labels)) for labels in labellings]
    codes = [pd.factorize(labels[rows])[0] for labels, rows in zip(labellings, members, strict=True)]
    while True:
        before = groups.copy()
        for rows, code in zip(members, codes, strict=True):
            lowest = np.full(len(groups), len(groups))
            np.minimum.at(lowest, code, groups[rows])
            np.minimum.at(groups, groups[rows], lowest[code])  # the whole group follows, not just this sample
            while not np.array_equal(groups[groups], groups):
                groups = groups[groups]
        if np.array_equal(groups, before):
            return np.unique(groups, return_inverse=True)[1]
