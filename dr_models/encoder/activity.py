"""Where each latent is most active: a summary whose size does not grow with the number of samples."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dr_models.errors import UserError

FILE = "activity.safetensors"
_N_SAMPLES, _N_STUDIES = 10, 5  # kept at each end of a latent
_N_REFERENCES = 32


@dataclass(frozen=True)
class Activity:
    """The last axis of every array is the latents. Extremes have two rows of ranks: highest, then lowest."""

    mean: np.ndarray
    spread: np.ndarray
    between_studies: np.ndarray  # the share of the variance that lies between the studies' means
    references: np.ndarray  # the latents of some evenly spaced samples
    sample_rows: np.ndarray  # positions in `samples`
    sample_values: np.ndarray
    study_rows: np.ndarray  # positions in `studies`
    study_values: np.ndarray
    samples: list[tuple[str, str]]  # id and study, of the extreme samples only
    studies: list[tuple[str, int]]  # id and number of samples

    @classmethod
    def measure(cls, blocks: Iterable[np.ndarray], samples: np.ndarray, studies: np.ndarray) -> "Activity":
        """From consecutive blocks of samples x latents, and each sample's id and study."""
        # Laid out latent by latent, as it is searched.
        latents = np.concatenate([np.array(block.T, np.float32, order="C") for block in blocks], axis=1).T
        by_study = pd.DataFrame(latents, copy=False).groupby(np.asarray(studies))
        means, sizes = by_study.mean(), by_study.size()
        mean = latents.mean(0, dtype=np.float64)
        variance = np.array([column.var(dtype=np.float64) for column in latents.T])
        between = np.average((means.to_numpy() - mean) ** 2, 0, sizes.to_numpy())
        sample_rows, sample_values = _extremes(latents, _N_SAMPLES)
        kept, places = np.unique(sample_rows, return_inverse=True)
        return cls(
            mean,
            np.sqrt(variance),
            (between / np.where(variance > 0, variance, np.inf)).clip(0, 1),
            latents[:: -(-len(latents) // _N_REFERENCES)],
            places.reshape(sample_rows.shape),
            sample_values,
            *_extremes(means.to_numpy(), _N_STUDIES),
            [(str(samples[row]), str(studies[row])) for row in kept],
            [(str(study), int(size)) for study, size in sizes.items()],
        )

    def to_bytes(self) -> bytes:
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        names = {name: json.dumps(content.pop(name)) for name in ("samples", "studies")}
        return save({name: np.ascontiguousarray(array) for name, array in content.items()}, names)

    @classmethod
    def read(cls, folder: Path) -> "Activity":
        try:
            with safe_open(folder / FILE, "numpy") as file:
                names = {name: json.loads(text) for name, text in file.metadata().items()}
                return cls(**{name: file.get_tensor(name) for name in file.keys()}, **names)  # noqa: SIM118
        except (OSError, ValueError, TypeError, SafetensorError) as error:
            raise UserError(
                f"{folder / FILE} is absent or damaged. Copy the encoder again, or export it again with "
                "`dr-models evaluate`."
            ) from error


def _extremes(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the values of each column's highest and lowest entries: ends x ranks x columns."""
    count = min(count, len(values))

    def lowest(column: np.ndarray) -> np.ndarray:
        rows = np.argpartition(column, count - 1)[:count]
        return rows[np.argsort(column[rows], kind="stable")]

    rows = np.stack([[lowest(-column), lowest(column)] for column in values.T], axis=-1).astype(np.int32)
    return rows, values[rows, np.arange(values.shape[1])]
