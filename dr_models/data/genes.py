"""Matching genes by name."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from dr_models.data import hgnc
from dr_models.data.text import matching
from dr_models.errors import UserError, examples

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+(?:_\d+)?(?:_PAR_Y)?(?:\|ENS[A-Z]*G.*)?$")
_MONTHS = "MAR|MRZ|SEP|SEPT|OCT|OKT|NOV|DEC|DEZ|FEB|APR"
_DATE = (
    rf"(?i)^(\d\d?[-. ]+({_MONTHS})(-\d+)?|({_MONTHS})[- ]\d\d|\d{{4}}-\d\d-\d\d.*"
    r"|\d\d?[/.]\d\d?[/.]\d{2,4})$"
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


def gene_names(ids: Iterable[object], known: Iterable[object] = ()) -> list[str]:
    """Each id as `known` names its gene; failing that its approved symbol, or the id as it is."""
    return list(_gene_names(tuple(map(str, ids)), tuple(map(str, known))))


@lru_cache(maxsize=8)
def _gene_names(ids: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    keys, known_keys = gene_keys(ids), set(gene_keys(known))
    if known_keys.issuperset(keys):
        return ids
    # An exact match wins: no other id may take its name, or be merged with it.
    exact = {key for key in keys if key in known_keys}
    unmatched = {}
    if len(exact) < len(known_keys):
        for name, symbol in zip(known, hgnc.symbols(known), strict=True):
            if _key(name) not in exact:
                unmatched[_key(name)] = name
                unmatched.setdefault(_key(symbol), name)

    def renamed(name: str, symbol: str) -> str:
        if found := unmatched.get(_key(symbol)):
            return found
        if symbol == name and (found := unmatched.get(_key(hgnc.symbol_part(name)))):
            return found
        return name if _key(symbol) in exact else symbol

    pairs = zip(ids, keys, hgnc.symbols(ids), strict=True)
    return tuple(name if key in exact else renamed(name, symbol) for name, key, symbol in pairs)


def refuse_other_species(given: Sequence[str], wanted: Sequence[str], source: str = "The study") -> None:
    """Stop where an animal's genes would be taken for the human ones of the same name, or the reverse."""
    if any(
        hgnc.is_other_species(one) and hgnc.is_human(other)
        for one, other in [(given, wanted), (wanted, given)]
    ):
        raise species_error(source, given, wanted)


def species_error(source: str, given: Sequence[str], wanted: Sequence[str]) -> UserError:
    return UserError(
        f"{source} has genes ({examples(given, 3)}) of another species than those expected "
        f"({examples(wanted, 3)}): one side is human, and the other is mouse, rat or another animal. To use "
        "orthologues, give --probes a table of each gene and its orthologue; if the genes are human, write "
        "their symbols in capitals."
    )


def align_genes(frame: pd.DataFrame, genes: Iterable[object]) -> np.ndarray:
    """The frame's values as float32, in the order of `genes`, with NaN for a gene that it lacks."""
    names = pd.Index(list(genes))
    if frame.columns.equals(names) and names.is_unique:
        return frame.to_numpy(np.float32, copy=True, na_value=np.nan)
    present, wanted = _comparable(tuple(map(str, frame.columns.tolist())), tuple(map(str, names.tolist())))
    used = present.isin(wanted)
    values = (frame if used.all() else frame.loc[:, used]).to_numpy(np.float32, na_value=np.nan)
    repeats = Repeats(present[used])
    values, present = repeats.merge(values), repeats.unique
    columns = present.get_indexer(wanted)
    if not len(present):
        return np.full((len(frame), len(wanted)), np.nan, np.float32)
    aligned = values.take(columns, axis=1)
    aligned[:, columns < 0] = np.nan
    return aligned


@lru_cache(maxsize=8)
def _comparable(given: tuple[str, ...], genes: tuple[str, ...]) -> tuple[pd.Index, pd.Index]:
    """Both lists in a form that is equal for the same gene."""
    refuse_other_species(given, genes)
    wanted, present = pd.Index(gene_keys(genes)), pd.Index(gene_keys(given))
    if not wanted.isin(present).all():
        present = pd.Index(gene_keys(_gene_names(given, genes)))
    # Genes that differ only in case, as some of the fly's do, are told apart by their exact names.
    clashes = wanted[wanted.duplicated()]
    sides = [(present, given), (wanted, genes)]
    ours, theirs = (
        pd.Index(np.where(keys.isin(clashes), np.array(ids, object), keys)) for keys, ids in sides
    )
    return ours, theirs


def has_genes(given: Iterable[object], genes: Iterable[object]) -> np.ndarray:
    """For each of `genes`, whether `align_genes` finds it among the `given` ids."""
    present, wanted = _comparable(tuple(map(str, given)), tuple(map(str, genes)))
    return wanted.isin(present)


class Repeats:
    """Joins the columns of each id that a list repeats. No order of columns, and no other sample, matters."""

    def __init__(self, ids: pd.Index) -> None:
        self.exist = not ids.is_unique
        self.unique, self.repeated = ids, ids[:0]
        if self.exist:
            self._codes, self.unique = ids.factorize()
            turns = pd.Series(self._codes).groupby(self._codes).cumcount()
            self._turns = list(turns.groupby(turns).indices.values())  # each id's first column, its second...
            self.repeated = self.unique[self._codes[self._turns[1]]]

    def merge(self, values: np.ndarray, add: bool = False) -> np.ndarray:
        """A column for each `unique` id: the sum of its columns if `add`, or else each sample's highest."""
        if not self.exist:
            return values
        merged = values.take(self._turns[0], axis=1)
        for columns in self._turns[1:]:
            so_far, more = merged[:, self._codes[columns]], values[:, columns]
            highest, total = np.fmax(so_far, more), so_far + more
            merged[:, self._codes[columns]] = np.where(np.isnan(total), highest, total) if add else highest
        return merged


def excel_dates(ids: Sequence[str] | pd.Index) -> list[str]:
    """The ids that look like what Excel makes of SEPT2 or MARCH1."""
    return [ids[at] for at in np.flatnonzero(matching(ids, _DATE)).tolist()]
