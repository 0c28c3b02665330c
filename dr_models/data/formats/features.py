"""Telling a table's measured features from the numbers that describe its samples."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np

from dr_models.data import hgnc
from dr_models.data.formats.columns import TRAITS, is_gene_id
from dr_models.data.genes import gene_keys
from dr_models.data.text import matching, name_key, words

# Words for what a clinic or a sequencing facility records, and words that only ever qualify those.
_RECORD = re.compile(
    rf"{TRAITS}|respon(se|der)s?|outcome|surv(ival)?|censor(ed)?|dead|death|alive|relapse|recurrence|progression"
    r"|(os|dss|dfs|dfi|pfs|pfi|rfs|efs|dmfs|fu|surv)(time|stat(us)?|event)?|days?|weeks?|months?|years?"
    r"|follow(up)?|grade|stage|score|purity|bmi|weight|height|smok(er|ing)|dose|cohort|cluster|subtype|target"
    r"|reads?|depth|lib(rary)?|libsize|size|counts?|rin|pmi|lane|plate|pct|percent|fraction|tmb|timepoint"
    r"|individual|participant|person|mouse|animal"
)
_QUALIFIER = re.compile(r"total|mapped|tumou?r|overall|vital|drug|at|to|of|last|up|free|n|mt|factor|\d+")
_MAY_BE_RECORD = rf"(?i)(^|[^a-z0-9])({_RECORD.pattern})([^a-z0-9]|$)|(?-i:[a-z][A-Z][a-z])"
# Genes without a symbol: clones such as AC012345.1, numbered loci, small RNAs, transgenes and viruses' genes.
_UNNAMED_GENE = re.compile(
    r"[^a-z]*(\d{4}|\d[.-]\d)[^a-z]*|(\d.*|Y.|.*[_ .](s[cn]o?|t|r))RNA.*|.*(_SRP|Rik)"
    r"|(U\d|SNO|sno|SCA|hsa-|mt-|MT-).*"
    r"|\d+-\w+|7SK.*|Vault.*|(?i:orf\d.*|.?[gcyr]fp|tdtomato|mcherry|cre|cas9|luc(iferase)?)|[SEM]|.*\|.*"
)
_MARKERS = {
    "ER",
    "PR",
    "HER2",
    "KI67",
    "PSA",
    "CEA",
    "MSI",
    "LDH",
    "PD-L1",
    "PDL1",
    "PC1",
    "PC2",
    "T",
    "N",
    "Y",
}
_RUN_OF_GENES = 5  # after which the annotations before or behind them have ended
_NEAR_THE_EDGE = 200


def find_annotations(
    names: np.ndarray,
    values: np.ndarray,
    named: Collection[str],
    known_genes: Collection[str],
    are_columns: bool,
) -> np.ndarray:
    """Which of these features, the columns of `values`, describe the samples and are no measurements.

    They are those that the caller has `named`, and those named for something like age or reads. Where the
    features `are_columns` in the file, people add others beside the genes, and whatever is no gene counts.
    """
    wanted = "|".join(r"[\s_.#-]*".join(["", *map(re.escape, name_key(name)), ""]) for name in named)
    asked_for = matching(names, f"(?i)^({wanted})$") if named else np.zeros(len(names), bool)
    found, features = asked_for.copy(), _Features(names, values, known_genes)
    for at in np.flatnonzero(matching(names, _MAY_BE_RECORD)).tolist():
        found[at] |= features.is_record(at)
    for edge in (range(len(names)), range(len(names) - 1, -1, -1)):
        n_genes = 0
        for at in edge[:_NEAR_THE_EDGE]:
            found[at] |= features.is_stranger(at, are_columns)
            if (n_genes := 0 if found[at] else n_genes + 1) == _RUN_OF_GENES:
                break
    if are_columns and features.are_in_capitals:
        for at in np.flatnonzero(matching(names, "[a-z]")).tolist():
            found[at] |= features.is_stranger(at, are_columns)
    # A table of nothing but such columns, as of clinical scores, is taken as it is.
    return asked_for if found.all() else found


class _Features:
    """Judges a feature by what most of its table's features look like."""

    def __init__(self, names: np.ndarray, values: np.ndarray, known_genes: Collection[str]) -> None:
        self._names, self._values, self._known = names, values, known_genes
        self._some = names[:: len(names) // 100 + 1].tolist()
        stems = Counter(map(_stem, self._some))
        self._stems = {
            stem for stem, n in stems.items() if stem is not None and n > max(len(self._some) / 5, 2)
        }
        self.are_in_capitals = sum(name.isupper() for name in self._some) > 0.8 * len(self._some)

    def is_record(self, at: int) -> bool:
        name, parts = self._names[at], words(self._names[at])
        if (
            not any(map(_RECORD.fullmatch, parts))
            or _stem(name) in self._stems
            or is_gene_id(name)
            or "|" in name
        ):
            return False
        if self._is_coded(at):
            return True
        if hgnc.is_symbol(name) or re.fullmatch(r"[a-z]{3,4}-\d+", name):  # the worm's age-1
            return False
        if self.are_in_capitals and self._are_genes:
            return True
        is_plain = all(_RECORD.fullmatch(part) or _QUALIFIER.fullmatch(part) for part in parts)
        # In other species, short words such as pfs and rin are genes, and stand among them.
        is_among_genes = len(name) <= 4 and not name.isupper() and 20 < at < len(self._names) - 20
        return not is_among_genes if is_plain else self._are_genes

    def is_stranger(self, at: int, is_column: bool) -> bool:
        name = self._names[at]
        if _stem(name) in self._stems or self._is_gene(name) or _UNNAMED_GENE.fullmatch(name):
            return False
        is_in_their_style = not self.are_in_capitals and name[:1].isupper() and name[1:].islower()
        return self._is_coded(at) or (is_column and not is_in_their_style and self._are_genes)

    @cached_property
    def _are_genes(self) -> bool:
        return 2 * sum(map(self._is_gene, self._some)) > len(self._some)

    def _is_coded(self, at: int) -> bool:
        """Whether it varies in whole numbers, while the features have fractions."""
        column = self._values[:, at]
        column, some = column[np.isfinite(column)], self._values[:50, :: len(self._names) // 100 + 1]
        is_whole = len(column) > 3 and np.ptp(column) > 0 and (column == np.rint(column)).all()
        return bool(is_whole and (some != np.rint(some)).sum() > 0.8 * np.count_nonzero(some))

    def _is_gene(self, name: str) -> bool:
        if self.are_in_capitals and name.isalnum() and name[0].islower():  # kras beside KRAS is its mutation
            return False
        if _stem(name) in ("G", "g") or is_gene_id(name) or gene_keys([name])[0] in self._known:
            return True
        # HER2 and Ki67 name genes, but beside current symbols they are a pathologist's scores.
        is_older_name = (len(name) > 3 or name[-1:].isdigit()) and name.upper() not in _MARKERS
        return hgnc.is_symbol(name) or (is_older_name and hgnc.names_a_gene(name))


def _stem(name: str) -> str | None:
    """What the features of a series share: "M" of M12, and "HALLMARK" of HALLMARK_HYPOXIA."""
    stem = name.partition("_")[0] if "_" in name.strip("_") and name.isupper() else name.rstrip("0123456789")
    return stem if stem != name else None
