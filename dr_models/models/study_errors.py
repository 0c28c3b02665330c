"""A validation score in which each study counts alike."""

import numpy as np
import torch
from torch import Tensor

from dr_models.compendium.batches import Batch
from dr_models.compendium.matrix import SplitMatrix
from dr_models.numerics.ranks import Ranks


class StudyErrors:
    """Adds up the squared errors of the validation rows, study by study."""

    def __init__(self, matrix: SplitMatrix) -> None:
        self._matrix, rows = matrix, matrix.validation_rows()
        n_values = np.bincount(matrix.studies[rows], matrix.n_measured[rows], matrix.studies.max() + 1)
        self._n_values = matrix.on_device(n_values)
        self._totals = torch.zeros_like(self._n_values)

    def add(self, batch: Batch, row_errors: Tensor) -> None:
        studies = self._matrix.on_device(self._matrix.studies[batch.rows[batch.share]])
        self._totals = self._totals.index_add(0, studies, row_errors)

    def take_mean(self, ranks: Ranks) -> float:
        """The geometric mean of the studies' MSE, so that a gain of 1% is worth the same in each."""
        totals, self._totals = ranks.sum(self._totals), torch.zeros_like(self._totals)
        return float((totals / self._n_values).log().nanmean().exp())
