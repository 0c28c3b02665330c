"""What a predictor's classifier sees of a sample. No row depends on another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.data.genes import align_genes
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.phenotype.harmonise import encode_harmonised, harmonise

_BLOCK_ROWS = 256
HARMONISATIONS = ("sample", "none")  # the benchmark's `cohort` would tie a result to the other samples


@dataclass(frozen=True)
class Features:
    genes: list[str]  # those of the training study; others are ignored, as the classifier never saw them
    harmonise: str
    encoder: FrozenEncoder | None

    @property
    def names(self) -> list[str]:
        return self.encoder.latent_names if self.encoder else self.genes

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        """Latents, or genes with NaN where missing, from log2 expression."""
        values = align_genes(frame, self.genes)
        if self.encoder:
            aligned = pd.DataFrame(values, frame.index, self.genes)
            aligned.attrs = frame.attrs
            return encode_harmonised(self.encoder, aligned, self.harmonise)
        x = np.empty(values.shape)
        for start in range(0, len(x), _BLOCK_ROWS):  # which spares a large study several copies of itself
            x[start : start + _BLOCK_ROWS] = harmonise(values[start : start + _BLOCK_ROWS], self.harmonise)
        return x


def restore_level(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Give rows that were standardised over only some genes the level and spread those had in training.

    Otherwise a platform that lacks the faint genes, say, would seem to have all others lowered.
    """
    measured = ~np.isnan(values)
    level, squares = (measured @ np.stack([mean, mean**2 + spread**2], 1)).T / measured.sum(1)
    restored = level[:, None] + np.sqrt(np.maximum(squares - level**2, 0))[:, None] * values
    return np.where(measured.all(1, keepdims=True), values, restored)
