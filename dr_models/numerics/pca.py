"""The one PCA: principal axes from the smaller Gram matrix, with rows streamed in blocks."""

from dataclasses import dataclass
from typing import Protocol

import torch

from dr_models.numerics.ranks import ALONE, Ranks

BLOCK_ROWS = 2048


class Rows(Protocol):
    """A samples x features matrix that gives a block of rows on request. A tensor is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> torch.Tensor: ...


@dataclass(frozen=True)
class PrincipalAxes:
    axes: torch.Tensor  # components x features, orthonormal; each one's largest loading is positive
    variances: torch.Tensor  # of the scores, descending, with divisor n - 1
    total_variance: float


def principal_axes(
    rows: Rows, n_components: int | float | None = None, ranks: Ranks = ALONE
) -> PrincipalAxes:
    """The leading axes of rows that the caller has centred, on their device and in their precision.

    `n_components` is a count, a share of the variance (a float, 1.0 for all), or None for all.
    No more axes are returned than the numerical rank.
    """
    n_rows, n_features = rows.shape
    if n_rows <= n_features:
        matrix = rows[:]
        gram = matrix @ matrix.T
    else:
        gram = rows[:1].new_zeros(n_features, n_features)
        for start in range(0, n_rows, BLOCK_ROWS)[ranks.rank :: ranks.size]:
            block = rows[start : start + BLOCK_ROWS]
            gram.addmm_(block.T, block)
        ranks.sum(gram)
    values, vectors = (part.flip(-1) for part in torch.linalg.eigh(gram.double()))
    total = float(values.sum())
    count = int((values > values[0] * 4 * torch.finfo(gram.dtype).eps).sum())
    if isinstance(n_components, float):
        n_components = int((values.cumsum(0) < n_components * total).sum()) + 1
    count = min(count, n_components or count)
    axes = vectors[:, :count].T.to(gram.dtype)
    if n_rows <= n_features:
        axes = torch.nn.functional.normalize(axes @ matrix, dim=1)
    axes = axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()
    return PrincipalAxes(axes, values[:count].to(gram.dtype) / (n_rows - 1), total / (n_rows - 1))
