"""The samples' classes."""

import logging
from collections.abc import Mapping, Sequence

import pandas as pd

from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


class Unlabelled(UserError):
    """An index may list such studies; they are passed over."""


def one_spelling(labels: pd.Series, merge: Mapping[str, str], source: str) -> pd.Series:
    """The labels with those of `merge` renamed, and one letter case for each class: the first met."""
    new_names = {old.casefold(): new for old, new in merge.items()}
    renamed = labels.map(lambda label: new_names.get(label.casefold(), label))
    folded = renamed.str.casefold()
    first = renamed.groupby(folded.to_numpy()).transform("first")
    if len(changed := renamed[first != renamed].unique()):
        log.info("%s: letter case does not tell classes apart (%s).", source, examples(changed))
    return first.astype(object)


def in_classes(labels: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Which samples have one of these labels."""
    return labels.str.casefold().isin({name.casefold() for name in classes})


def require_named(labels: pd.Series, names: Sequence[str], option: str, source: str) -> None:
    """Stop if an option names a class that no sample has, as it is most likely misspelt."""
    present = set(labels.str.casefold())
    if unknown := [name for name in names if name.casefold() not in present]:
        raise UserError(
            f"{source}: {option} names {examples(unknown)}, which no sample has. The labels are "
            f"{examples(filter(None, labels.unique()), 10) or 'empty'}."
        )
