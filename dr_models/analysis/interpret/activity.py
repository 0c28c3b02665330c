"""The samples and studies at each end of a latent."""

import numpy as np
import pandas as pd

from dr_models.analysis.interpret.weights import ENDS
from dr_models.data.study import StudyReader
from dr_models.encoder.activity import Activity
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import errors_in


def measure_activity(encoder: FrozenEncoder, reader: StudyReader) -> Activity:
    """In a study, or in a compendium of studies."""
    studies = reader.annotations.get("study", [reader.path.name] * len(reader.samples))
    with errors_in(f"--data {reader.path}"):
        blocks = map(encoder.encode, reader.blocks())
        return Activity.measure(blocks, reader.samples.to_numpy(), np.asarray(studies))


def sample_table(activity: Activity, latents: list[str]) -> pd.DataFrame:
    named = pd.DataFrame(activity.samples, columns=["sample", "study"])
    return _ranked(activity, latents, named, activity.sample_rows, activity.sample_values)


def study_table(activity: Activity, latents: list[str]) -> pd.DataFrame:
    """A study's activity is the mean of its samples'."""
    named = pd.DataFrame(activity.studies, columns=["study", "n_samples"])
    return _ranked(activity, latents, named, activity.study_rows, activity.study_values)


def _ranked(
    activity: Activity, latents: list[str], named: pd.DataFrame, rows: np.ndarray, values: np.ndarray
) -> pd.DataFrame:
    latent, end, rank = np.indices((len(latents), *rows.shape[:2])).reshape(3, -1)
    spread = np.where(activity.spread > 0, activity.spread, np.inf)
    found = values[end, rank, latent]
    table = {
        "latent": np.take(latents, latent),
        "end": np.take(ENDS, end),
        "rank": rank + 1,
        **{name: column.to_numpy()[rows[end, rank, latent]] for name, column in named.items()},
        "activity": found,
        "z": (found - activity.mean[latent]) / spread[latent],
    }
    return pd.DataFrame(table).dropna(subset="activity").reset_index(drop=True)  # those that an export hides
