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


class Part(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2
    EXCLUDED = 3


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
    if (n_kept := int((~excluded).sum())) < MIN_SAMPLES:
        raise UserError(f"{n_kept} samples are too few to train on: give at least {MIN_SAMPLES}.")
    if by == "study":
        groups = linked(groups, samples["study"].to_numpy())
    sizes = np.bincount(groups, ~excluded)
    free = sizes > 0
    if seen is not None:
        free[groups[seen & ~excluded]] = False
    order = np.random.default_rng(seed).permutation(len(sizes))
    part_of_group = np.full(len(sizes), Part.TRAINING, np.int8)
    for part, share in zip((Part.VALIDATION, Part.TEST), shares, strict=True):
        chosen = _fill(order[free[order]], sizes, max(share * n_kept, 3))
        part_of_group[chosen], free[chosen] = part, False
    parts = np.where(excluded, Part.EXCLUDED, part_of_group[groups]).astype(np.int8)
    if np.bincount(parts, minlength=3)[:3].min() < 2:
        unit = "studies" if by == "study" else "patients or distinct samples"
        raise UserError(
            f"data.split={by} needs separate {unit} for training, validation and test, but there are too few "
            f"({(sizes > 0).sum()}{'' if seen is None else ', less those that init_from was trained on'}). "
            + ("Use data.split=sample, or add studies." if by == "study" else "Add samples.")
        )
    return parts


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
