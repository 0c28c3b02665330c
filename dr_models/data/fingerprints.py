"""Finding the same sample under another name, on another scale or with other probes.

A fingerprint is a sample's values for 128 genes picked by a hash of their names. Two samples are
likely copies when most of those values lie on one smooth curve. Deep replicates can come that close too, so
likely copies are only kept together, and dropping one takes `sure_copies`.
"""

import zlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

import numpy as np

from dr_models.data.genes import gene_keys
from dr_models.storage.threads import in_threads

T = TypeVar("T")

N_SLOTS = 128
TOLERANCE = 0.02  # of `roughness`
SURE = 0.005  # the same, over a thousand genes; counting noise alone keeps replicates further apart
_MIN_STEPS = 20  # distinct values needed to recognise a reprocessed copy ...
_MIN_STEPS_IDENTICAL = 5  # ... and an identical one
_LEAST_TO_COMPARE = 8  # samples, to tell how alike distinct ones are
_LEAST_CORRELATION = 0.7
_GENES_TO_BE_SURE = 1000
_MAX_ORIGINALS = 20  # in one group of much-alike samples, to look for copies of
_N_CANDIDATES = 3
_CHUNK = 2048
_END = 255


def fingerprint(values: np.ndarray, genes: Iterable[object]) -> np.ndarray:
    """One float16 row for each sample of log2 `values`, in which NaN marks what was not measured.

    Fingerprints compare best when both sides were first aligned to one gene list: a gene that is
    NaN is passed over, while one that is not listed gives its slot to another.
    """
    slots, columns = _panel(tuple(genes))
    prints = np.full((len(values), N_SLOTS), np.nan, np.float16)
    prints[:, slots] = np.asarray(values)[:, columns].clip(-6e4, 6e4)
    return prints


@lru_cache(maxsize=1)  # callers come with block after block
def _panel(genes: tuple[object, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The slots that some gene hashes to, and for each the gene with the lowest hash."""
    hashes = np.array([zlib.crc32(key.encode()) for key in gene_keys(genes)], np.uint64)
    hashes = hashes * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)  # CRCs of similar names are alike
    order = np.argsort(hashes)
    slots, first = np.unique(hashes[order] % N_SLOTS, return_index=True)
    return slots, order[first]


def row_digests(values: np.ndarray) -> np.ndarray:
    """A hash of each whole row, for `first_copies`. It holds only within this process."""
    return np.array([hash(row.tobytes()) for row in values], np.int64)


def find_copies(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """For each query fingerprint, the row of a reference that is the same sample, or -1."""
    found = np.full(len(queries), -1)
    if len(queries) and len(references):
        rows, matches = _matches(queries, references)
        rows, first = np.unique(rows, return_index=True)
        found[rows] = matches[first]
    return found


def first_copies(prints: np.ndarray, digests: np.ndarray | None = None) -> np.ndarray:
    """For each fingerprint, the first row that is the same sample: its own, unless it is a copy.

    `digests` of the whole rows also catch exact copies that are too sparse for a fingerprint.
    """
    first = np.arange(len(prints))
    left, right = _matches(prints, None)
    if digests is not None:
        _, earliest, group = np.unique(digests, return_index=True, return_inverse=True)
        left, right = np.append(left, first), np.append(right, earliest[group])
    while (first[left] != first[right]).any():
        np.minimum.at(first, left, first[right])
        np.minimum.at(first, right, first[left])
        first = first[first]
    return first


def sure_copies(
    alike: np.ndarray, digests: np.ndarray, fetch: Callable[[np.ndarray, slice], np.ndarray], n_genes: int
) -> np.ndarray:
    """For each row, the first from which only rounding and rescaling tell it apart.

    `alike` is what `first_copies` gave, and `fetch` gives the values of some rows and genes.
    """
    _, earliest, same_digest = np.unique(digests, return_index=True, return_inverse=True)
    first = np.arange(len(alike))
    doubtful = np.flatnonzero(earliest[same_digest] == first)
    doubtful = doubtful[np.bincount(alike[doubtful])[alike[doubtful]] > 1]
    if len(doubtful):
        values = fetch(doubtful, slice(None, None, max(n_genes // _GENES_TO_BE_SURE, 1)))
        order = np.argsort(alike[doubtful], kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(alike[doubtful][order])) + 1):
            for _ in range(min(len(places) - 1, _MAX_ORIGINALS)):
                is_copy = roughness(values[places[1:]], values[np.repeat(places[0], len(places) - 1)]) <= SURE
                first[doubtful[places[1:][is_copy]]] = doubtful[places[0]]
                if len(places := places[1:][~is_copy]) < 2:
                    break
    return first[earliest[same_digest]]


def roughness(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How far each pair of rows is from one smooth curve, in standard deviations over genes.

    With the genes sorted by one sample, it is the typical change in the two samples' difference from
    one gene to the next. Genes near the floor, where all samples agree, are left out.
    """
    left, right = left.astype(np.float32), right.astype(np.float32)
    shared = ~np.isnan(left + right)
    n_shared = np.maximum(shared.sum(axis=1, keepdims=True), 1)
    mean = left.sum(axis=1, keepdims=True, where=shared) / n_shared
    spread = np.sqrt(((left - mean) ** 2).sum(axis=1, keepdims=True, where=shared) / n_shared)
    floor = left.min(axis=1, keepdims=True, where=shared, initial=np.inf)
    levels = np.where(shared & (left > floor + 0.5 * spread), left, np.nan)

    order = levels.argsort(axis=1)
    rise = np.diff(np.take_along_axis(levels, order, axis=1))
    other_rise = np.diff(np.take_along_axis(right, order, axis=1))
    jumps = np.where((rise == 0) & (other_rise == 0), np.nan, np.abs(rise - other_rise))
    jumps.sort(axis=1)
    n_steps = (~np.isnan(jumps)).sum(axis=1)
    typical = jumps[np.arange(len(jumps)), n_steps * 2 // 5] / np.maximum(spread[:, 0], 1e-9)
    n_rises = (np.diff(np.sort(np.where(shared, left, np.nan))) > 0).sum(axis=1)
    identical = ((left == right) | ~shared).all(axis=1) & (n_rises >= _MIN_STEPS_IDENTICAL)
    # Sparse samples that were scaled by gene agree in all their former zeros, and in nothing else.
    other = np.where(shared, right - right.sum(axis=1, keepdims=True, where=shared) / n_shared, 0)
    products = (np.where(shared, left - mean, 0) * other).sum(axis=1)
    is_related = products > _LEAST_CORRELATION * spread[:, 0] * np.sqrt(
        n_shared[:, 0] * (other**2).sum(axis=1)
    )
    return np.where(identical, 0, np.where(is_related & (n_steps >= _MIN_STEPS), typical, np.inf))


def _matches(queries: np.ndarray, references: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows of queries and references that match, likeliest first; None searches the queries."""
    neighbours, weights = _neighbours(queries, references)
    references = queries if references is None else references
    tolerance = _tolerance(references)

    def pairs(start: int) -> list[np.ndarray]:
        rows, candidates = _most_voted(neighbours[start : start + _CHUNK], weights[start : start + _CHUNK])
        same = roughness(queries[start + rows], references[candidates]) <= tolerance
        return [start + rows[same], candidates[same]]

    rows, matches = np.concatenate(_each(pairs, range(0, len(queries), _CHUNK), len(queries)), axis=1)
    return rows, matches


def _each(function: Callable[[int], T], items: Iterable[int], n_rows: int) -> list[T]:
    """On all cores, if there are enough rows to gain by it."""
    return list(in_threads(function, items) if n_rows > _CHUNK else map(function, items))


def _tolerance(prints: np.ndarray) -> float:
    """Less than usual among samples that are all much alike, or each would pass for a copy."""
    if len(prints) < _LEAST_TO_COMPARE:
        return TOLERANCE
    left, right = np.random.default_rng(0).integers(len(prints), size=(2, 64))
    return min(TOLERANCE, float(np.median(roughness(prints[left], prints[right]))) / 4)


def _neighbours(queries: np.ndarray, references: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each query and slot, the reference in which the same genes follow that slot's, and how many.

    No change of scale alters the order of a sample's genes, and sorting finds the longest agreement.
    """
    pool = queries if references is None else references
    usable = ~(np.isnan(queries).all(axis=0) | np.isnan(pool).all(axis=0))
    query_ranking = _Ranking(queries, usable)
    neighbours = np.zeros((len(queries), N_SLOTS), np.int32)
    weights = np.zeros((len(queries), N_SLOTS), np.uint8)
    ranking = query_ranking if references is None else _Ranking(references, usable)

    def search(slot: int) -> None:
        keys = ranking.successors(slot)
        order = keys.argsort(kind="stable")
        wanted = keys if references is None else query_ranking.successors(slot)
        if references is None:
            place = np.empty_like(order)
            place[order] = np.arange(len(order))
            sides = np.stack([place - 1, place + 1])
        else:
            place = np.searchsorted(keys[order], wanted)
            sides = np.stack([place, place - 1])
        rows = order[sides % len(order)]
        apart = np.maximum(keys[rows], wanted) - np.minimum(keys[rows], wanted)
        neighbours[:, slot] = nearest = np.where(apart[0] <= apart[1], *rows)
        own, theirs = (
            key.astype(">u8").view(np.uint8).reshape(-1, 8)[:, :7] for key in (wanted, keys[nearest])
        )
        weights[:, slot] = np.logical_and.accumulate((own == theirs) & (own != _END), axis=1).sum(axis=1) ** 2

    _each(search, np.flatnonzero(usable).tolist(), max(len(queries), len(pool)))
    return neighbours, weights


class _Ranking:
    """Each sample's slots from the highest value down, without those at its floor or not measured."""

    def __init__(self, prints: np.ndarray, usable: np.ndarray) -> None:
        self._prints = prints
        self._slots = np.full((len(prints), N_SLOTS + 8), _END, np.uint8)
        self._places = np.empty((len(prints), N_SLOTS), np.uint8)

        def rank(start: int) -> None:
            rows = slice(start, start + _CHUNK)
            values = np.where(usable, prints[rows].astype(np.float32), np.nan)
            ranked = values > np.fmin.reduce(values, axis=1, keepdims=True)
            order = np.where(ranked, -values, np.inf).argsort(axis=1, kind="stable")
            self._slots[rows, :N_SLOTS] = np.where(np.take_along_axis(ranked, order, axis=1), order, _END)
            self._places[rows] = order.argsort(axis=1)

        _each(rank, range(0, len(prints), _CHUNK), len(prints))

    def successors(self, slot: int) -> np.ndarray:
        """For each sample, one sortable number: the six slots that follow `slot`, then the drop to the first.

        The drop tells samples apart where all have their genes in the same order.
        """
        following = np.take_along_axis(self._slots, self._places[:, slot, None] + np.arange(1, 9), axis=1)
        below = np.take_along_axis(self._prints, following[:, :1] % N_SLOTS, axis=1)[:, 0]
        drop = np.nan_to_num(self._prints[:, slot].astype(np.float32) - below).clip(0, 15) * 4096
        return following.view(">u8")[:, 0] >> 16 << 16 | drop.astype(np.uint64)


def _most_voted(neighbours: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row and each of its few neighbours with the highest total weight."""
    codes, inverse = np.unique((np.arange(len(neighbours))[:, None] << 32) + neighbours, return_inverse=True)
    votes = np.bincount(inverse.ravel(), weights.ravel())
    codes = codes[np.lexsort((-votes, codes >> 32))]
    rows = codes >> 32
    best = np.arange(len(rows)) - np.searchsorted(rows, rows) < _N_CANDIDATES
    return rows[best], codes[best] & 0xFFFFFFFF
