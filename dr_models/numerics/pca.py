"""The one PCA: principal axes from the smaller Gram matrix, with rows streamed in blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch

from dr_models.numerics.ranks import ALONE, Ranks

BLOCK_ROWS = 2048
_PANEL = 256  # rows of a Gram matrix computed at a time
_SMALL = 1500  # up to this size, a full eigendecomposition in float64 takes under a second
_LARGE = 6000  # from this size on, it pays to guess how many axes a share of the variance needs
_PRODUCTS = 6  # of subspace iteration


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

    def leading(self, n_components: int | float | None) -> "PrincipalAxes":
        """The first axes, by count or by share of the variance; all, if there are too few."""
        count = _count(self.variances, self.total_variance, n_components)
        return PrincipalAxes(self.axes[:count], self.variances[:count], self.total_variance)


def principal_axes(
    rows: Rows, n_components: int | float | None = None, ranks: Ranks = ALONE
) -> PrincipalAxes:
    """The leading axes of rows that the caller has centred, on their device and in their precision.

    `n_components` is a count, a share of the variance (a float, 1.0 for all), or None for all.
    No more axes are returned than the numerical rank, and every rank gets the same ones.
    A few axes of a large float32 matrix on a CPU come from subspace iteration: they capture
    nearly all the variance that the exact ones do, but the last of them are mixtures.
    """
    n_rows, n_features = rows.shape
    like = rows[:1]
    wide = rows[:] if n_rows <= n_features else None
    widths = _subspace_widths(like, min(n_rows, n_features), n_components)
    if wide is None and isinstance(n_components, int) and widths and 4 * _PRODUCTS * widths[0] < n_features:
        # A few passes over the rows cost less than their Gram matrix.
        squares = sum((_sum_of_squares(block) for block in _blocks(rows, ranks)), like.new_zeros(()).double())
        total = float(ranks.sum(squares))
        values, vectors = _iterate(lambda basis: _streamed_product(rows, basis, ranks), n_features, widths[0])
    else:
        gram = _gram(_blocks(rows, ranks) if wide is None else _gene_blocks(wide, ranks), like, rows, ranks)
        total = float(gram.diagonal().double().sum())
        values, vectors = _eigenpairs(gram, total, widths, n_components)
        del gram
    noise = values[0] * (4 * torch.finfo(like.dtype).eps + 64 * torch.finfo(values.dtype).eps / 4)
    count = _count(values[values > noise], total, n_components)
    count = int(ranks.broadcast(torch.tensor(count, device=like.device)))
    values, axes = values[:count].to(like.dtype), vectors[:count].to(like.dtype)
    if wide is not None:
        axes = _from_sample_side(axes, values, wide)
    axes = (axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()).contiguous()
    divisor = max(n_rows - 1, 1)
    return PrincipalAxes(ranks.broadcast(axes), ranks.broadcast(values / divisor), total / divisor)


def _count(values: torch.Tensor, total: float, n_components: int | float | None) -> int:
    if isinstance(n_components, float):
        short = int((values.double().cumsum(0) < n_components * total).sum())
        n_components = short + 1 if n_components < 1 else None
    return min(len(values), n_components or len(values))


def _blocks(rows: Rows, ranks: Ranks) -> Iterator[torch.Tensor]:
    for start in range(0, rows.shape[0], BLOCK_ROWS)[ranks.rank :: ranks.size]:
        yield rows[start : start + BLOCK_ROWS]


def _gene_blocks(matrix: torch.Tensor, ranks: Ranks) -> Iterator[torch.Tensor]:
    return _blocks(matrix.T, ranks)


def _sum_of_squares(block: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(block, dim=1).double().square().sum()


def _gram(blocks: Iterator[torch.Tensor], like: torch.Tensor, rows: Rows, ranks: Ranks) -> torch.Tensor:
    """The sum of block.T @ block. Only one triangle is multiplied out."""
    size = min(rows.shape)
    gram = like.new_zeros(size, size)
    step = max(_PANEL, size // 16)
    panels = [(start, start + step) for start in range(0, size, step)]
    for block in blocks:
        for start, stop in panels:
            gram[start:stop, :stop].addmm_(block[:, start:stop].T, block[:, :stop])
    for start, stop in panels:
        gram[:start, start:stop] = gram[start:stop, :start].T
    return ranks.sum(gram)


def _streamed_product(rows: Rows, basis: torch.Tensor, ranks: Ranks) -> torch.Tensor:
    product = torch.zeros(basis.shape)
    for block in _blocks(rows, ranks):
        product.addmm_(block.T, block @ basis)
    return ranks.sum(product)


def _subspace_widths(like: torch.Tensor, size: int, n_components: int | float | None) -> list[int]:
    """The subspaces worth trying before a full eigendecomposition."""
    if like.device.type != "cpu" or like.dtype != torch.float32 or size <= _SMALL:
        return []
    if isinstance(n_components, int):
        width = n_components + max(32, n_components // 6)
        return [width] if width < size // 4 else []
    return [size // 20, size // 5] if size >= _LARGE and n_components and n_components < 1 else []


def _eigenpairs(
    gram: torch.Tensor, total: float, widths: list[int], n_components: int | float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Descending eigenvalues, and eigenvectors as rows: at least as many as are asked for."""
    for width in widths:
        values, vectors = _iterate(gram.matmul, len(gram), width)
        if isinstance(n_components, int) or _count(values, total, n_components) <= width * 6 // 7:
            return values, vectors
    # CUDA's float32 solver fails on large matrices of low rank.
    return _eigh(gram.double() if gram.is_cuda or len(gram) <= _SMALL else gram)


def _eigh(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    values, vectors = torch.linalg.eigh(matrix)
    return values.flip(0), vectors.T.flip(0)


def _iterate(
    multiply: Callable[[torch.Tensor], torch.Tensor], size: int, width: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Leading eigenpairs of a positive semi-definite operator, by shifted subspace iteration."""
    basis = torch.randn(size, width, generator=torch.Generator().manual_seed(0))
    shift = 0.0
    for done in range(_PRODUCTS - 1):
        basis, triangle = torch.linalg.qr(multiply(basis).sub_(basis, alpha=shift))
        if done:  # Centring the unwanted eigenvalues on zero makes them fade sooner.
            shift = (shift + float(triangle.diagonal().abs().min())) / 2
    values, rotation = _eigh((basis.T @ multiply(basis)).double())
    return values, rotation.float() @ basis.T


def _from_sample_side(vectors: torch.Tensor, values: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    axes = vectors @ matrix
    axes /= torch.linalg.vector_norm(axes, dim=1, keepdim=True)
    # Rounding in the Gram matrix leaves weak axes slightly oblique.
    return axes
