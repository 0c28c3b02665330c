"""What a cross-validation knows of each sample, apart from its features."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Labels:
    y: np.ndarray  # the class's number, or a continuous outcome as floats
    patients: np.ndarray  # an integer code
    cohorts: np.ndarray | None = None  # the same for the study or batch, where there are several
    n_classes: int = 0  # in the whole study, as some rows may lack one; 0 for a continuous outcome

    def __post_init__(self) -> None:
        if not self.n_classes and not is_continuous(self.y):
            object.__setattr__(self, "n_classes", max(int(self.y.max()) + 1, 2))

    def take(self, rows: np.ndarray) -> "Labels":
        cohorts = None if self.cohorts is None else self.cohorts[rows]
        return Labels(self.y[rows], self.patients[rows], cohorts, self.n_classes)

    def targets(self) -> np.ndarray:
        """Samples x targets for a regression: the value, the second of two classes, or every class."""
        if self.n_classes > 2:
            return np.eye(self.n_classes)[self.y]
        return self.y[:, None].astype(float)

    def cohort_columns(self) -> np.ndarray:
        """Samples x cohorts, of 0 and 1."""
        if self.cohorts is None:
            return np.ones((len(self.y), 1))
        return (self.cohorts[:, None] == np.unique(self.cohorts)).astype(float)

    def balancing_weights(self) -> np.ndarray:
        """Give every class the same total, and all samples together the number of patients."""
        sizes = np.bincount(self.y)
        return len(np.unique(self.patients)) / np.count_nonzero(sizes) / sizes[self.y]


def is_continuous(y: np.ndarray) -> bool:
    return y.dtype.kind == "f"


def varies(y: np.ndarray) -> bool:
    return bool(len(y) and np.ptp(y) > 0)
