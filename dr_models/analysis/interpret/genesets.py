"""Gene sets from a GMT file, matched with an encoder's genes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from dr_models.data import hgnc, text
from dr_models.data.formats.columns import is_gene_id
from dr_models.data.genes import gene_keys, gene_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

MIN_SIZE, MAX_SIZE = 5, 500


@dataclass(frozen=True)
class GeneSets:
    names: np.ndarray
    members: sparse.csr_array  # sets x the encoder's genes, of 0 and 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.members.indptr)


def read_gene_sets(
    path: Path, genes: Sequence[str], min_size: int = MIN_SIZE, max_size: int = MAX_SIZE
) -> GeneSets:
    """The file's sets, cut down to `genes`, that then have a size in this range."""
    listed = read_gmt(path)
    numbers = {key: column for column, key in enumerate(gene_keys(genes))}
    members = sorted(frozenset().union(*listed.values()))
    keys = zip(members, gene_keys(gene_names(members, genes)), strict=True)
    columns = {member: numbers[key] for member, key in keys if key in numbers}
    found = {name: sorted({columns[k] for k in keys if k in columns}) for name, keys in listed.items()}
    if not any(found.values()):
        raise UserError(
            f"{path} names none of the encoder's genes. It has ids like "
            f"{examples(sorted(next(iter(listed.values()))), 3)}, and the encoder like {examples(genes, 3)}. "
            "Give gene sets of the same species, with the same kind of id."
        )
    kept = {name: members for name, members in found.items() if min_size <= len(members) <= max_size}
    if not kept:
        sizes = list(map(len, found.values()))
        raise UserError(
            f"{path}: no set has {min_size} to {max_size} of the encoder's genes; they have {min(sizes)} to "
            f"{max(sizes)}. Check the kind of gene id, or widen --min-size and --max-size."
        )
    message = "%s: %d of the %d sets have %d to %d of the model's genes, and are tested."
    log.info(message, path, len(kept), len(listed), min_size, max_size)
    starts = np.cumsum([0, *map(len, kept.values())])
    content = (np.ones(starts[-1], np.int32), np.concatenate(list(kept.values())), starts)
    return GeneSets(np.array(list(kept), object), sparse.csr_array(content, (len(kept), len(genes))))


def read_gmt(path: Path) -> dict[str, frozenset[str]]:
    """Each set's genes, as keys. A line holds a name, usually a description, and the genes."""
    with text.open_text(path) as file:
        lines = [
            line.rstrip("\n") for line in text.limited_lines(path, file) if line.strip() and line[0] != "#"
        ]
        # Not by agreement between lines, as for tables: sets differ in length.
        separator = max("\t;,", key=lambda mark: sum(line.count(mark) for line in lines))
        rows = [next(text.split([line], separator)) for line in lines]
    first = 1 if _lacks_descriptions(rows) else 2
    sets: dict[str, frozenset[str]] = {}
    for row in rows:
        if not (keys := frozenset(gene_keys(filter(None, row[first:])))):
            continue  # a title, or an empty set
        if not row[0]:
            raise UserError(
                f"{path}: the set with {examples(row[first:], 3)} has no name in its first column."
            )
        if sets.setdefault(row[0], keys) != keys:
            raise UserError(f"{path} has two different sets named '{row[0]}'. Rename or remove one.")
    if not sets:
        raise UserError(
            f"{path} holds no gene sets. Each line of a GMT file has a name, a description and the genes, "
            "with tabs between them."
        )
    return sets


def _lacks_descriptions(rows: list[text.Row]) -> bool:
    """Whether each set's second cell is a gene, and not the set's name or one of its genes once more."""
    rows = [row for row in rows if len(row) > 2]
    are_genes = [
        (hgnc.names_a_gene(second) or is_gene_id(second)) and second not in genes and second not in name
        for name, second, *genes in rows
    ]
    return 2 * sum(are_genes) > len(rows)
