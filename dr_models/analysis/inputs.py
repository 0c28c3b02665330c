"""What `survival` and `explore` both read: a matrix, facts about its samples, and perhaps an encoder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.patients import PATIENT_COLUMNS
from dr_models.data.readers import ExpressionFile
from dr_models.data.tables import match_samples, read_table, with_names
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    path: Path
    table: Path | None = None  # about the samples; without it, the matrix's own file must say
    encoder: Path | None = None
    probes: Path | None = None
    orientation: str | None = None
    scale: str = "auto"

    @cached_property
    def frozen(self) -> FrozenEncoder | None:
        return FrozenEncoder(self.encoder) if self.encoder else None


def read_samples(
    source: Source, columns: Sequence[str], table_flag: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples x features matrix, and a text table of the same samples that has `columns`."""
    expected = (source.frozen.genes, source.frozen.probes) if source.frozen else ()
    file = ExpressionFile(source.path, source.probes, source.orientation, *expected)
    names = [*columns, *PATIENT_COLUMNS]
    study = file.study().setting_apart(names)
    features, table = study.expression, study.annotations
    if source.table:
        given = match_samples(read_table(source.table, columns), table.index, source.table)
        table = table.assign(**with_names(given, names))
    for name in columns:
        if name not in table:
            raise UserError(
                f"{source.path} has no column '{name}' (its text columns: "
                f"{examples(table.columns, 20) or 'none'}). Correct the name, or give {table_flag} TABLE."
            )
    if (infinite := np.isinf(features)).any(axis=None):
        log.warning("%s: %d infinite values are taken as missing.", source.path, infinite.to_numpy().sum())
        features = features.mask(infinite)
    return features, table


def encode(log2: pd.DataFrame, encoder: FrozenEncoder) -> tuple[pd.DataFrame, str]:
    """The latents, and a sentence about them for the report."""
    latents = pd.DataFrame(encoder.encode(log2), log2.index, encoder.latent_names, dtype=float)
    return latents, (
        f"The features are the {latents.shape[1]} latents of the encoder {encoder.name}, whose "
        f"unlabelled training data held {encoder.seen(log2).sum()} of the {len(latents)} samples."
    )
