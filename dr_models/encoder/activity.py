"""Where each latent is most active: a summary whose size does not grow with the number of samples."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dr_models.data.accessions import accession
from dr_models.errors import UserError

FILE = "activity.safetensors"
_N_SAMPLES, _N_STUDIES = 10, 5  # kept at each end of a latent
_N_REFERENCES = 32
_CROWD = 8  # samples, whose mean gives none of them away


@dataclass(frozen=True)
class Activity:
    """The last axis of every array is the latents. Extremes have two rows of ranks: highest, then lowest."""

    mean: np.ndarray
    spread: np.ndarray
    between_studies: np.ndarray  # the share of the variance that lies between the studies' means
    references: np.ndarray  # the mean latents of some runs of consecutive samples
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
            _crowd_means(latents),
            places.reshape(sample_rows.shape),
            sample_values,
            *_extremes(means.to_numpy(), _N_STUDIES),
            [(str(samples[row]), str(studies[row])) for row in kept],
            [(str(study), int(size)) for study, size in sizes.items()],
        )

    def anonymous(self, blur: bool = False) -> "Activity":
        """Without samples that have no public accession, and tiny studies; their values become NaN.

        `blur` is for format 1, whose references were single samples.
        """
        ids = [accession(sample) or "" for sample, _ in self.samples]  # without the rest of the name
        is_public, sizes = np.array(ids) != "", np.array([size for _, size in self.studies])
        is_crowd = sizes >= _CROWD
        # The mean of all, less those of the studies shown, is that of the others, which must be a crowd too.
        if 0 < sizes[~is_crowd].sum() < _CROWD:
            is_crowd[np.where(is_crowd, sizes, np.inf).argmin()] = False
        return replace(
            self,
            references=_crowd_means(self.references) if blur else self.references,
            sample_rows=np.where(is_public[self.sample_rows], self.sample_rows, is_public.argmin()),
            sample_values=np.where(is_public[self.sample_rows], self.sample_values, np.nan),
            study_rows=np.where(is_crowd[self.study_rows], self.study_rows, is_crowd.argmin()),
            study_values=np.where(is_crowd[self.study_rows], self.study_values, np.nan),
            samples=[
                (name, study if name else "") for name, (_, study) in zip(ids, self.samples, strict=True)
            ],
            studies=[each if shown else ("", 0) for each, shown in zip(self.studies, is_crowd, strict=True)],
        )

    @classmethod
    def of_encoder(cls, folder: Path) -> "Activity":
        """The encoder's own; or, while it lies in its run's folder, the run's, which names every sample."""
        own = cls.read(folder)
        run = cls.read(folder.parent) if (folder.parent / FILE).is_file() else own
        return run if np.array_equal(run.mean, own.mean) else own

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


def _crowd_means(latents: np.ndarray) -> np.ndarray:
    n_means = min(max(len(latents) // _CROWD, 1), _N_REFERENCES)
    return np.stack([run.mean(axis=0) for run in np.array_split(latents, n_means)])


def _extremes(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the values of each column's highest and lowest entries: ends x ranks x columns."""
    count = min(count, len(values))

    def lowest(column: np.ndarray) -> np.ndarray:
        rows = np.argpartition(column, count - 1)[:count]
        return rows[np.argsort(column[rows], kind="stable")]

    rows = np.stack([[lowest(-column), lowest(column)] for column in values.T], axis=-1).astype(np.int32)
    return rows, values[rows, np.arange(values.shape[1])]
