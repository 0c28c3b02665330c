"""Whitening, with genes as the observations."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from dr_models.errors import UserError
from dr_models.numerics.pca import PrincipalAxes, Rows
from dr_models.numerics.ranks import Ranks

log = logging.getLogger(__name__)

FindAxes = Callable[[Rows, int | float, Ranks], PrincipalAxes]


@dataclass(frozen=True)
class SampleCentred:
    rows: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def __getitem__(self, rows: slice, /) -> torch.Tensor:
        block = self.rows[rows]
        return block - block.mean(1, keepdim=True)


def whiten(
    rows: Rows, n_components: int | float, ranks: Ranks, folder: Path | None, find_axes: FindAxes
) -> PrincipalAxes:
    return find_axes(SampleCentred(rows), n_components, ranks).leading(n_components)
