"""Human gene symbols from Ensembl ids, Entrez ids and older names, by the table of HGNC (CC0)."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_TABLE = Path(__file__).with_name("hgnc.parquet")  # made by scripts/build_gene_table.py
_ENSEMBL = r"ENS[A-Z]*G\d+(?:\.\d+)?(?:_PAR_Y)?"
# A symbol joined to a stable id, as in TP53|7157, TP53 (7157), ENSG...|TP53 and ENSG..._TP53.
_COMPOUNDS = [
    re.compile(
        rf"ENST[^|]+\|(?P<stable>{_ENSEMBL})(?:\|[^|]*){{3}}\|(?P<symbol>[^|]+)\|.*"
    ),  # GENCODE's transcripts
    re.compile(rf"(?P<stable>{_ENSEMBL})(?:[|_:; ]|\.(?=[A-Z]))+(?!PAR_Y$)(?P<symbol>[^|]+)(?:\|.*)?"),
    re.compile(rf"(?P<symbol>.+?)[|_:;. (]+(?P<stable>{_ENSEMBL})[).]?"),
    re.compile(r"(?P<symbol>[^|]+?)(?:\|| ?\(|\.\.)(?P<stable>\d+)[).]?"),
    re.compile(r"(?P<stable>\d+)\|(?P<symbol>[^|]+)"),
]
_MAY_BE_COMPOUND = re.compile(r"[|(]|\.\.|.ENS[A-Z]*G\d|^ENS[A-Z]*G[\d.]+[^\d.]")
# Names that mice, rats and zebrafish have and people do not, even in capitals.
_ANIMAL_ONLY = re.compile(
    r"\w+\dRIK|GM\d{3,}|ZFP\d{3}|OLFR\d+|OLR\d{2,}|VMN[12]R\d+|TRP53\w*|H2[-.][DKQT]\d+|RGD\d+|(SI|ZGC):.+"
)
_ANIMAL_ENSEMBL = re.compile(r"ENS[A-Z]{3,}[GT]\d{6}")
_NUMBERED = re.compile(r"[A-Za-z]\d+")
_SAMPLE_SIZE = 2000  # ids, to judge what kind a list has


class Match(IntEnum):
    """How an id names its gene, surest first."""

    CURRENT = 0  # the approved symbol, or a stable id
    PREVIOUS = 1
    ALIAS = 2
    NONE = 3


def symbols(ids: Sequence[str]) -> list[str]:
    """Each id's approved symbol. What is no human gene, or could be several, stays as it is.

    So does an older name whose gene the list also has under a surer one.
    """
    return list(_symbols(tuple(ids)))


@lru_cache(maxsize=8)  # the same genes come again with every block of samples
def _symbols(ids: tuple[str, ...]) -> tuple[str, ...]:
    # As R and pandas write numbers.
    if ids and all(re.fullmatch(r"X\d+|\d+\.0", name) for name in _some(ids)):
        plain = tuple(name.removeprefix("X").removesuffix(".0") for name in ids)
        return tuple(
            name if new == old else new for name, old, new in zip(ids, plain, _symbols(plain), strict=True)
        )
    with_entrez = _are_entrez(ids)
    if not _are_human_ids(ids, with_entrez):
        return ids
    approved = _index("symbol")
    found = {name: _look_up(name, with_entrez) for name in ids if approved.get(name) != name}
    surest = dict.fromkeys(set(ids) - found.keys(), Match.CURRENT)
    for symbol, match in found.values():
        if match < surest.get(symbol, Match.NONE):
            surest[symbol] = match
    renamed = {name: symbol for name, (symbol, match) in found.items() if match == surest.get(symbol)}
    return tuple(map(renamed.get, ids, ids))


def _are_human_ids(ids: Sequence[str], with_entrez: bool) -> bool:
    """Many of yeast's names, and of numbered features such as C3 and G5, happen to be human ones too."""
    some = _some(ids)
    if 2 * sum(bool(_NUMBERED.fullmatch(name)) for name in some) > len(some):
        return False
    matches = [_look_up(name, with_entrez)[1] for name in some]
    current, previous = (
        matches.count(match) / max(len(some), 1) for match in (Match.CURRENT, Match.PREVIOUS)
    )
    return (
        current >= 0.25 or current * len(ids) >= 5000 or current + previous >= 0.75
    ) and not is_other_species(ids)


def is_symbol(name: str) -> bool:
    """Whether this is an approved symbol, in any letter case."""
    return name.upper() in _index("symbol")


def names_a_gene(name: str) -> bool:
    """Whether this is a human gene's symbol, older name or compound id, in any letter case."""
    return _look_up(name, False)[1] != Match.NONE


def is_other_species(ids: Sequence[str]) -> bool:
    """Whether these are an animal's symbols. Most differ from ours only in case: Gapdh for GAPDH."""
    if 2 * sum(bool(_ANIMAL_ENSEMBL.search(name)) for name in _some(ids)) > len(_some(ids)):
        return True
    some = [symbol_part(name) for name in _some(ids)]
    if sum(bool(_ANIMAL_ONLY.fullmatch(name.upper())) for name in some) >= max(len(some) / 200, 3):
        return True
    capitalised = [name for name in some if name[:1].isupper() and name[1:].islower() and "orf" not in name]
    return 4 * len(capitalised) > len(some) and 4 * sum(map(is_symbol, capitalised)) > len(some)


def is_human(ids: Sequence[str]) -> bool:
    """Whether many of these are human symbols, spelled as such."""
    some = [symbol_part(name) for name in _some(ids)]
    return 4 * sum(name.isupper() and is_symbol(name) for name in some) > len(some) and not is_other_species(
        ids
    )


def symbol_part(name: str) -> str:
    """The symbol in a compound id; any other id as it is."""
    return parts["symbol"] if (parts := _compound(name)) else name


def _some(ids: Sequence[str]) -> Sequence[str]:
    return ids[:: len(ids) // _SAMPLE_SIZE + 1]


def _compound(name: str) -> re.Match[str] | None:
    if _MAY_BE_COMPOUND.search(name):
        return next(filter(None, (pattern.fullmatch(name) for pattern in _COMPOUNDS)), None)
    return None


def _are_entrez(ids: Sequence[str]) -> bool:
    """Numbered features are not, although most small numbers are some gene's id."""
    numbers = [int(name) for name in ids if name.isdecimal()]
    if 2 * len(numbers) <= len(ids) or max(numbers) - min(numbers) < 2 * len(numbers):
        return False
    known = sum(str(number) in _index("entrez") for number in numbers) / len(numbers)
    return known >= (0.5 if max(numbers) > 100_000 else 0.95)


def _look_up(name: str, with_entrez: bool) -> tuple[str, Match]:
    key = name.strip().upper()
    if symbol := _index("symbol").get(key):
        return symbol, Match.CURRENT
    if parts := _compound(name):
        return _look_up_parts(parts["symbol"], parts["stable"])
    if key.startswith("ENSG") or (with_entrez and key.isdecimal()):
        symbol = _by_stable_id(key)
        return (symbol, Match.CURRENT) if symbol else (name, Match.NONE)
    # R turns the column HLA-A into HLA.A.
    for column, match in [("symbol", Match.CURRENT), ("previous", Match.PREVIOUS), ("aliases", Match.ALIAS)]:
        for spelling in (key, key.replace(".", "-")):
            if spelling in _index(column):
                symbol = _index(column)[spelling]
                return (symbol, match) if symbol else (name, Match.NONE)
    return name, Match.NONE


def _look_up_parts(name: str, stable_id: str) -> tuple[str, Match]:
    """The symbol decides, unless it is an older name of the stable id's gene that another has since taken."""
    symbol, match = _look_up(name, False)
    by_id = _by_stable_id(stable_id)
    if by_id and (match != Match.CURRENT or (by_id != symbol and name.upper() in _other_names()[by_id])):
        return by_id, Match.CURRENT
    return symbol, match


def _by_stable_id(key: str) -> str | None:
    return _index("entrez").get(key) if key.isdecimal() else _index("ensembl").get(key.partition(".")[0][:15])


@cache
def _column(name: str) -> pa.Array:
    with pq.ParquetFile(_TABLE) as file:
        return file.read([name], use_threads=False).column(0).combine_chunks()


@cache
def _index(column: str) -> dict[str, str]:
    """The symbol for each name in a column, in capitals; "" for a name that several genes have."""
    lists = pc.split_pattern(pc.ascii_upper(_column(column)), ", ")
    names, owners = _as_list(lists.flatten()), _as_list(_column("symbol").take(lists.value_parent_indices()))
    index = dict(zip(names, owners, strict=True))
    if len(index) < len(names):
        index.update({name: "" for name, owner in zip(names, owners, strict=True) if index[name] != owner})
    index.pop("", None)
    return index


@cache
def _other_names() -> dict[str, Iterable[str]]:
    joined = pc.ascii_upper(pc.binary_join_element_wise(_column("previous"), _column("aliases"), ", "))
    return dict(zip(_as_list(_column("symbol")), pc.split_pattern(joined, ", ").to_pylist(), strict=True))


def _as_list(names: pa.Array) -> list[str]:
    return names.to_numpy(zero_copy_only=False).tolist()
