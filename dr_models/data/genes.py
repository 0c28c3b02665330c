"""Matching genes by name."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+(?:_\d+)?(?:_PAR_Y)?$")
_MONTHS = "MAR|MRZ|SEP|SEPT|OCT|OKT|NOV|DEC|DEZ|FEB|APR"
_DATE = re.compile(
    rf"\d\d?[-. ]+(?:{_MONTHS})(?:-\d+)?|(?:{_MONTHS})[- ]\d\d"
    r"|\d{4}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{2,4}",
    re.IGNORECASE,
)


def gene_keys(ids: Iterable[object]) -> np.ndarray:
    """The form in which ids are compared: no outer spaces, letter case or Ensembl version.

    A hyphen equals a full stop, because R turns the column HLA-A into HLA.A.
    """
    return np.array(list(map(_key, map(str, ids))), dtype=object)


@lru_cache(maxsize=2**18)  # the same genes come again with every study
def _key(name: str) -> str:
    key = name.strip().upper()
    return (_ENSEMBL_VERSION.sub(r"\1", key) if key.startswith("ENS") else key).replace("-", ".")


def align_genes(frame: pd.DataFrame, genes: Iterable[object]) -> np.ndarray:
    """The frame's values as float32, in the order of `genes`, with NaN for a gene that it lacks."""
    names = pd.Index(list(genes))
    if frame.columns.equals(names) and names.is_unique:
        return frame.to_numpy(np.float32, copy=True, na_value=np.nan)
    wanted, present = pd.Index(gene_keys(names)), pd.Index(gene_keys(frame.columns))
    # Genes that differ only in case, as some of the fly's do, are told apart by their exact names.
    clashes = wanted[wanted.duplicated()]
    wanted = wanted.where(~wanted.isin(clashes), names.astype(str))
    present = present.where(~present.isin(clashes), frame.columns.astype(str))

    used = present.isin(wanted)
    values = (frame if used.all() else frame.loc[:, used]).to_numpy(np.float32, na_value=np.nan)
    values, present = merge_repeats(values, present[used])
    columns = present.get_indexer(wanted)
    if not len(present):
        return np.full((len(frame), len(wanted)), np.nan, np.float32)
    aligned = values.take(columns, axis=1)
    aligned[:, columns < 0] = np.nan
    return aligned


def merge_repeats(values: np.ndarray, ids: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Give a repeated gene each sample's highest value, which no order, scale or other sample changes."""
    if ids.is_unique:
        return values, ids
    codes, unique = ids.factorize()
    repeated = ids.duplicated()
    merged = values[:, ~repeated]
    for column in np.flatnonzero(repeated):
        merged[:, codes[column]] = np.fmax(merged[:, codes[column]], values[:, column])
    return merged, unique


def excel_dates(ids: Iterable[str]) -> list[str]:
    """The ids that look like what Excel makes of SEPT2 or MARCH1."""
    return list(filter(_DATE.fullmatch, ids))
