"""Dividing samples into training, validation and test rows, with nothing shared between them."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum

import numpy as np
import pandas as pd

from dr_models.data.annotations import tables_beside, with_table
from dr_models.data.compendium import Compendium
from dr_models.data.matching import NoRows
from dr_models.data.patients import group_samples, linked
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

MIN_SAMPLES = 12
_MIN_SAMPLES_OF_FINAL_FIT = 4
_ENOUGH_STUDIES = 10  # for `auto` to hold out whole ones
_KNOWN_SHARE = 0.05


class Part(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2
    EXCLUDED = 3
    KNOWN_STUDIES = 4  # where whole studies are held out: further samples of the training studies


def described_samples(compendium: Compendium) -> pd.DataFrame:
    """Its samples, with the patients that a table beside it names, as in a study that was never prepared."""
    table = compendium.samples.set_index("sample")
    for beside in tables_beside(compendium.path, len(table)):
        with suppress(NoRows):
            table = with_table(table, beside, ())
    return table.assign(study=compendium.samples["study"].to_numpy()).reset_index(names="sample")


def split_samples(
    samples: pd.DataFrame,
    first_copy: np.ndarray,
    *,
    by: str,
    shares: tuple[float, float],
    exclude_studies: Sequence[str],
    seed: int,
    seen: np.ndarray | None = None,
) -> np.ndarray:
    """Each sample's Part. `shares` are for validation and test; rows already `seen` stay in training."""
    groups = group_samples(samples.set_index("sample"), first_copy)
    excluded = np.isin(groups, groups[_in_studies(samples, exclude_studies)])
    if excluded.any():
        log.info(
            "Left out %d samples: the excluded studies, their copies and their patients.", excluded.sum()
        )
    least = MIN_SAMPLES if any(shares) else _MIN_SAMPLES_OF_FINAL_FIT
    if (n_kept := int((~excluded).sum())) < least:
        way_out = ", or hold none out with data.validation=0 data.test=0" if any(shares) else ""
        raise UserError(f"{n_kept} samples are too few to train on: give at least {least}{way_out}.")
    start = np.where(excluded, Part.EXCLUDED, Part.TRAINING).astype(np.int8)
    fixed = np.zeros(len(start), bool) if seen is None else seen & ~excluded
    targets = {
        part: max(share * n_kept, 3)
        for part, share in zip((Part.VALIDATION, Part.TEST), shares, strict=True)
        if share
    }
    studies = linked(groups, samples["study"].to_numpy())
    parts = _hold_out(start, studies, targets, fixed, seed, small_first=True)
    if by == "auto":
        by = "study" if _has_enough_studies(parts, studies, targets) else "sample"
    if by == "sample":
        parts = _hold_out(start, groups, targets, fixed, seed)
    if min((parts == part).sum() for part in (Part.TRAINING, *targets)) < 2:
        unit, units = ("studies", studies) if by == "study" else ("patients or distinct samples", groups)
        less = "" if seen is None else ", less those that init_from was trained on"
        raise UserError(
            f"data.split={by} needs separate {unit} for training, validation and test, but there are too few "
            f"({len(np.unique(units[~excluded]))}{less}). "
            + ("Use data.split=sample, or add studies." if by == "study" else "Add samples.")
        )
    if by == "study" and Part.TEST in targets:
        parts = _with_known_studies(parts, groups, samples["study"].to_numpy(), fixed, seed)
    return parts


def holds_out_studies(parts: np.ndarray, studies: np.ndarray) -> bool:
    """Whether there are validation or test samples, and none is from a study of the training samples."""
    held_out = set(studies[np.isin(parts, (Part.VALIDATION, Part.TEST))])
    return bool(held_out) and held_out.isdisjoint(studies[parts == Part.TRAINING])


def _hold_out(
    parts: np.ndarray,
    groups: np.ndarray,
    targets: dict[Part, float],
    fixed: np.ndarray,
    seed: int,
    small_first: bool = False,
) -> np.ndarray:
    """Move whole groups of training samples, but none with a `fixed` one, until each part has its target."""
    parts, sizes = parts.copy(), np.bincount(groups, parts == Part.TRAINING)
    free = sizes > 0
    free[groups[fixed]] = False
    order = np.random.default_rng(seed).permutation(len(sizes))
    for part, target in targets.items():
        if small_first:  # one large study would be the whole part, and say little of other studies
            order = order[np.argsort(sizes[order] > target / 3, kind="stable")]
        chosen = _fill(order[free[order]], sizes, target)
        parts[np.isin(groups, chosen) & (parts == Part.TRAINING)], free[chosen] = part, False
    return parts


def _has_enough_studies(parts: np.ndarray, studies: np.ndarray, targets: dict[Part, float]) -> bool:
    """Each held-out part must have come out near its size, and from more than one study."""
    return len(np.unique(studies[parts != Part.EXCLUDED])) >= _ENOUGH_STUDIES and all(
        len(np.unique(studies[parts == part])) >= 2 and target / 3 <= (parts == part).sum() <= 2 * target
        for part, target in targets.items()
    )


def _with_known_studies(
    parts: np.ndarray, groups: np.ndarray, studies: np.ndarray, fixed: np.ndarray, seed: int
) -> np.ndarray:
    """Also hold out a few samples of the training studies, to show what knowing a study is worth."""
    training = parts == Part.TRAINING
    is_first = training & ~pd.Series(studies).where(training).duplicated().to_numpy()
    target = {Part.KNOWN_STUDIES: _KNOWN_SHARE * training.sum()}
    held_out = _hold_out(parts, groups, target, fixed | is_first, seed)  # so that each study stays known
    return held_out if 3 <= (held_out == Part.KNOWN_STUDIES).sum() <= training.sum() / 5 else parts


def _fill(candidates: np.ndarray, sizes: np.ndarray, target: float) -> list[int]:
    """Groups, in the given order, for as long as each brings the total closer to the target."""
    chosen, total = [], 0
    for group in candidates:
        if total + sizes[group] / 2 <= target:
            chosen.append(group)
            total += sizes[group]
    if total < 2 and (large := [group for group in candidates if sizes[group] >= 2]):
        chosen.append(min(large, key=sizes.__getitem__))
    return chosen


def _in_studies(samples: pd.DataFrame, studies: Sequence[str]) -> np.ndarray:
    """The samples of these studies, also those that `prepare` kept under another study's name."""
    elsewhere = samples["also_in"] if "also_in" in samples else [""] * len(samples)
    homes = [
        {study, *json.loads(others or "[]")}
        for study, others in zip(samples["study"], elsewhere, strict=True)
    ]
    known = set().union(*homes)
    if unknown := [study for study in studies if study not in known]:
        raise UserError(
            f"data.exclude_studies names {examples(unknown)}, which the compendium lacks. "
            f"Its studies are {examples(sorted(known), 10)}."
        )
    return np.array([not home.isdisjoint(studies) for home in homes])
