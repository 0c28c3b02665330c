"""From raw measurements to a complete, logged and scaled matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.data.scale import looks_logged
from dr_models.errors import UserError, examples
from dr_models.numerics.compiled import kernel

N_NEIGHBOURS = 5
# Each feature is centred, then divided by this power of its standard deviation.
SCALINGS = {"unit": 1.0, "pareto": 0.5, "none": 0.0}


@dataclass(frozen=True)
class Prepared:
    stages: dict[str, pd.DataFrame]  # the matrix after each step, by the step's name
    notes: list[str]

    @property
    def scaled(self) -> pd.DataFrame:
        return list(self.stages.values())[-1]


def prepare(raw: pd.DataFrame, log: bool | None = None, scaling: str = "unit") -> Prepared:
    """Impute, log and scale. With `log=None`, values small enough to be logarithms already are not logged."""
    frame, notes = _drop_unusable(raw.astype(float))
    if n_missing := int(frame.isna().to_numpy().sum()):
        frame = impute(frame)
        notes.append(
            f"{n_missing:,} missing values were filled from the {N_NEIGHBOURS} most similar samples."
        )
    stages = {"As read": frame}

    if log is None:
        log = not looks_logged(frame.abs().to_numpy())
        if not log:
            notes.append("The values are small enough to be logarithms, so none was taken; --log forces it.")
    if log:
        signed = " Negative values became -log10(1 - x)." if (frame < 0).any(axis=None) else ""
        notes.append(f"Values became log10(x + 1).{signed}")
        frame = stages["Logged"] = np.sign(frame) * np.log1p(frame.abs()) / np.log(10)

    scaled = (frame - frame.mean()) / frame.std() ** SCALINGS[scaling]
    stages["Centred" if scaling == "none" else "Scaled"] = scaled
    divisor = {"unit": " and divided by its SD", "pareto": " and divided by the square root of its SD"}
    notes.append(f"Each feature was centred{divisor.get(scaling, '')}.")
    return Prepared(stages, notes)


def _drop_unusable(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    sparse = frame.isna().mean() > 0.5
    constant = ~sparse & (frame.max() == frame.min())
    notes = [
        f"Features left out as {reason}: {dropped.sum():,} ({examples(frame.columns[dropped])})."
        for reason, dropped in {"missing in most samples": sparse, "constant": constant}.items()
        if dropped.any()
    ]
    frame = frame.loc[:, ~(sparse | constant)]
    if frame.shape[1] < 2:
        raise UserError(
            "Fewer than two features vary and are measured in half of the samples. Check the table."
        )
    if (empty := frame.isna().all(axis=1)).any():
        raise UserError(f"Some samples have no values ({examples(frame.index[empty])}). Remove their rows.")
    return frame, notes


def impute(frame: pd.DataFrame) -> pd.DataFrame:
    """Fill each gap with the median of the nearest samples that have a value, by Gower's distance."""
    values = frame.to_numpy()
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    relative = np.ascontiguousarray((values - low) / np.where(high > low, high - low, 1), dtype=np.float32)
    filled = values.copy()
    for row in np.flatnonzero(np.isnan(values).any(axis=1)).tolist():
        gaps = np.flatnonzero(np.isnan(values[row]))
        nearest = np.argsort(_gower_distances(relative, row), kind="stable")
        filled[row, gaps] = np.nanmedian(_donors(values, nearest, gaps), axis=1)
    return pd.DataFrame(filled, frame.index, frame.columns)


@kernel(fastmath={"reassoc", "nsz"})
def _gower_distances(relative: np.ndarray, row: int) -> np.ndarray:
    """The mean absolute difference between `row` and each row, over the features that both have."""
    distances = np.full(len(relative), np.inf)
    for other in range(len(relative)):
        total, count = 0.0, 0
        for feature in range(relative.shape[1]):
            difference = abs(relative[row, feature] - relative[other, feature])
            total += 0.0 if np.isnan(difference) else difference
            count += 0 if np.isnan(difference) else 1
        if count:
            distances[other] = total / count
    return distances


@kernel()
def _donors(values: np.ndarray, nearest: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Features x neighbours: the first known values, going through the rows in the order `nearest`."""
    donors = np.full((len(features), N_NEIGHBOURS), np.nan)
    for index, feature in enumerate(features):
        found = 0
        for row in nearest:
            if not np.isnan(values[row, feature]):
                donors[index, found] = values[row, feature]
                found += 1
                if found == N_NEIGHBOURS:
                    break
    return donors
