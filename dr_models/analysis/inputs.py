"""What `survival` and `explore` both read: a matrix, facts about its samples, and perhaps an encoder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.readers import read_study
from dr_models.data.scale import to_log2
from dr_models.data.tables import match_samples, read_table, with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)

_PATIENT_COLUMNS = ("patient", "patient_id")


@dataclass(frozen=True)
class Source:
    path: Path
    table: Path | None = None  # about the samples; without it, the matrix's own file must say
    encoder: Path | None = None
    probes: Path | None = None
    orientation: str | None = None
    scale: str = "auto"


def read_samples(
    source: Source, columns: Sequence[str], table_flag: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples x features matrix, and a text table of the same samples that has `columns`."""
    study = read_study(source.path, source.probes, source.orientation)
    names = [*columns, *_PATIENT_COLUMNS]
    # An outcome that is stored among the measurements must never serve as one of them.
    named = with_names(study.expression, names)
    inside = named.columns.isin(names)
    table = named.loc[:, inside].map(lambda value: "" if pd.isna(value) else f"{value:.15g}")
    table = table.assign(**with_names(study.annotations, names))
    if source.table:
        given = match_samples(read_table(source.table, columns), table.index, source.table)
        table = table.assign(**with_names(given, names))
    for name in columns:
        if name not in table:
            raise UserError(
                f"{source.path} has no column '{name}' (its text columns: "
                f"{examples(table.columns, 20) or 'none'}). Correct the name, or give {table_flag} TABLE."
            )
    features = study.expression.loc[:, ~inside]
    if (infinite := np.isinf(features)).any(axis=None):
        log.warning("%s: %d infinite values are taken as missing.", source.path, infinite.to_numpy().sum())
        features = features.mask(infinite)
    return features, table


def named_patients(table: pd.DataFrame, column: str | None = None) -> pd.Series:
    """Each sample's patient, from `column` or else one of the usual names; NaN where the table has none."""
    for name in [column] if column else _PATIENT_COLUMNS:
        if name in table:
            return table[name].mask(table[name] == "")
    return pd.Series(np.nan, table.index)


def encode(features: pd.DataFrame, source: Source) -> tuple[pd.DataFrame, str]:
    """The latents of `source.encoder`, and a sentence about them for the report."""
    from dr_models.encoder.frozen import FrozenEncoder

    assert source.encoder is not None
    encoder = FrozenEncoder(source.encoder)
    logged = to_log2(features, source.scale, str(source.path))
    latents = pd.DataFrame(encoder.encode(logged), features.index, encoder.latent_names, dtype=float)
    return latents, (
        f"The features are the {latents.shape[1]} latents of the encoder {encoder.name}, whose "
        f"unlabelled training data held {encoder.seen(logged).sum()} of the {len(latents)} samples."
    )
