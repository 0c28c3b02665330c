"""The one rule for which samples belong together, and so must never lie on both sides of a split."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from dr_models.data.accessions import accession, barcode_patient
from dr_models.data.fingerprints import fingerprint, first_copies, row_digests, sure_copies
from dr_models.data.text import UNKNOWN, made_unique, words

log = logging.getLogger(__name__)

NO_COLUMN = "none"  # as the name of the patients' column: use none of the table's

_PERSON = re.compile(
    r"u?(patient|subject|subj|donor|individual|participant|person|volunteer|animal|mouse)s?(id)?"
)
_MAYBE_PERSON = {"case", "cases", "caseid", "pat", "pt", "pid", "ptid", "mrn", "indiv", "submitter"}
_ID_WORDS = {
    "id",
    "ids",
    "identifier",
    "number",
    "num",
    "no",
    "nr",
    "code",
    "name",
    "barcode",
    "uuid",
    "alias",
}
_FILLERS = {
    "characteristics",
    "factor",
    "value",
    "comment",
    "ch1",
    *"0123456789",
    "refinebio",
    "blood",
    "tissue",
    "study",
}
_OTHER_IDS = {"sample", "specimen", "visit", "group", "of"}
# Where several characteristics share a cell, as in ARCHS4: "tissue: liver, donor id: 7".
_IN_TEXT = re.compile(r"(?:^|[;,\t-])\s*([\w ]+):\s*(.*?)(?=\s*[;,\t-]\s*[A-Za-z][\w ]*:|\s*$)")
# GEO's "individual: healthy control" names a group, and no one person.
_GROUP_WORDS = re.compile(
    r"\D*(control|healthy|normal|patient|case|disease|tumou?r|cancer)s?"
    r"( (with|donor|subject|individual|group)\D*)?"
)
_LOCAL_ID = re.compile(r"[^\d@]*\d{0,4}\D?")


def is_patient_column(name: str) -> bool:
    """Whether this is a name that people give to a column of patients' ids."""
    parts = set(words(name)) - _FILLERS
    if parts & _ID_WORDS and not parts & _OTHER_IDS:
        return any(map(_PERSON.fullmatch, parts)) or bool(parts & _MAYBE_PERSON)
    return len(parts) == 1 and (parts == {"caseid"} or any(map(_PERSON.fullmatch, parts)))


def named_patients(table: pd.DataFrame, column: str | None = None) -> pd.Series:
    """Each sample's patient as a barcode or the table names them, or "". The index holds the sample ids."""
    return _best_names(_namings(table, column), table.index)


def _best_names(namings: list[np.ndarray], samples: pd.Index) -> pd.Series:
    names = pd.Series("", samples, dtype=object)
    for given in namings:
        names = names.mask(names == "", given)
    return names


def _namings(table: pd.DataFrame, column: str | None) -> list[np.ndarray]:
    """Every way in which the samples' patients are named, best first."""
    namings = [np.array([barcode_patient(str(sample)) or "" for sample in table.index], object)]
    if column is None:
        namings += _found_namings(table)
    elif column != NO_COLUMN:
        namings.append(_mapped(table[column], _as_name))
    return sorted(namings, key=lambda names: not any(map(barcode_patient, names[:20])))


def _found_namings(table: pd.DataFrame) -> list[np.ndarray]:
    found = []
    for name in sorted(table, key="patient".__ne__):
        if is_patient_column(name) or (name.lower() in _MAYBE_PERSON and table[name].nunique() > 4):
            found.append(_mapped(table[name], lambda cell: _as_person(re.split(r"[;,]\s*[\w ]+:", cell)[0])))
        elif any(": " in cell for cell in table[name][:: len(table) // 200 + 1]):
            found.append(_mapped(table[name], _person_in_text))
    # Beside far finer ids, a few words such as living and cadaveric are kinds of donor.
    finest = max((len(set(names)) for names in found), default=0)
    return [names for names in found if 3 * len(set(names)) > finest or re.search(r"\d", "".join(set(names)))]


def _mapped(cells: pd.Series, function: Callable[[str], str]) -> np.ndarray:
    codes, distinct = pd.factorize(cells.to_numpy(object))
    return np.array(list(map(function, distinct)), object)[codes]


def _person_in_text(cell: str) -> str:
    return next((_as_person(value) for key, value in _IN_TEXT.findall(cell) if is_patient_column(key)), "")


def _as_person(cell: str) -> str:
    return "" if _GROUP_WORDS.fullmatch(cell.strip().casefold()) else _as_name(cell)


def _as_name(cell: str) -> str:
    return "" if cell.strip().casefold() in UNKNOWN else barcode_patient(cell) or cell.strip()


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]+", "-", name.casefold())


def is_distinctive(name: str) -> bool:
    """Whether two studies would not both make this id up, as they might ctrl_7 but not TCGA-A1-A0SB."""
    return bool(barcode_patient(name)) or not _LOCAL_ID.fullmatch(name)


def within(names: pd.Series, source: str) -> pd.Series:
    """Make the ids that one file gives hold in all of that file's studies, and in no other."""
    return names.map(lambda name: name if not name or is_distinctive(name) else f"{name}@{source}")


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
    namings = _namings(table, column)
    # One column may name a patient in some rows, and another column in the rest.
    for names in [*namings, _best_names(namings, table.index)]:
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
