"""A frozen encoder's scaling: what numerics/scaler.py does in training, without torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Scaling:
    mean: np.ndarray
    scale: np.ndarray
    loadings: np.ndarray  # factors x genes, in units of each gene's noise
    noise: np.ndarray  # as a standard deviation
    reference: np.ndarray | None  # of the quantile step, which comes before all else

    def standardise(self, log2: np.ndarray) -> np.ndarray:
        """Each NaN becomes its expected value, given the rest of its own row."""
        rows = (log2 - self.mean) / self.scale
        patterns: dict[bytes, list[int]] = {}
        for row in np.flatnonzero((missing := np.isnan(rows)).any(1)).tolist():
            patterns.setdefault(np.packbits(missing[row]).tobytes(), []).append(row)
        if not patterns:
            return rows
        rows[missing] = 0
        evidence = (rows / self.noise) @ self.loadings.T
        for members in patterns.values():
            lost = self.loadings.take(genes := np.flatnonzero(missing[members[0]]), axis=1)
            factors = np.linalg.solve(self._precision - lost @ lost.T, evidence[members].T).T
            rows[np.ix_(np.array(members), genes)] = factors @ lost * self.noise[genes]
        return rows

    @cached_property
    def _precision(self) -> np.ndarray:
        return self.loadings @ self.loadings.T + np.eye(len(self.loadings))

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        return standardised * self.scale + self.mean
