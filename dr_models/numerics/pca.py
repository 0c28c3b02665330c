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
_SOLVER_ERROR = 32  # of an eigenvalue, in machine epsilons of the largest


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
    rows: Rows,
    n_components: int | float | None = None,
    ranks: Ranks = ALONE,
    gram: torch.Tensor | None = None,
) -> PrincipalAxes:
    """The leading axes of rows that the caller has centred, on their device and in their precision.

    `n_components` is a count, a share of the variance (a float, 1.0 for all), or None for all.
    No more axes are returned than the numerical rank, and every rank gets the same ones.
    A few axes of a large float32 matrix on a CPU come from subspace iteration: they capture
    nearly all the variance that the exact ones do, but the last of them are mixtures.
    With more rows than features, `gram` may give rows.T @ rows, if the caller has it already.
    """
    n_rows, n_features = rows.shape
    like = rows[:1]
    if n_rows <= n_features:
        matrix = rows[:]
        values, vectors, total = _scatter_eigenpairs(matrix.T, n_components, ranks)
        axes = orthonormalised(vectors.to(like.dtype) @ matrix)  # rounding leaves the weak ones oblique
    else:
        values, vectors, total = _scatter_eigenpairs(rows, n_components, ranks, gram)
        axes = vectors.to(like.dtype)
    axes = upright(axes).contiguous()
    divisor = max(n_rows - 1, 1)
    variances = (values / divisor).to(like.dtype)
    return PrincipalAxes(ranks.broadcast(axes), ranks.broadcast(variances), total / divisor)


def upright(axes: torch.Tensor) -> torch.Tensor:
    """Each row with the sign that makes its largest loading positive."""
    return axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()


def orthonormalised(rows: torch.Tensor) -> torch.Tensor:
    """Gram-Schmidt, by way of Cholesky, for rows that are nearly orthogonal already."""
    rows = rows / torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    factor = torch.linalg.cholesky(gram_matrix(rows.T, ALONE))
    return torch.linalg.solve_triangular(factor, rows, upper=False).contiguous()


def _scatter_eigenpairs(
    rows: Rows, n_components: int | float | None, ranks: Ranks, gram: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor, float]:
    """Of rows.T @ rows: the eigenvalues asked for, short of rounding error, their vectors, and the trace."""
    like, size = rows[:1], rows.shape[1]
    widths = _subspace_widths(like, n_components)
    if gram is None and isinstance(n_components, int) and widths and 4 * _PRODUCTS * widths[0] < size:
        # A few passes over the rows cost less than their Gram matrix.
        squares = sum(float(block.norm(dim=1).double().square().sum()) for block in _blocks(rows, ranks))
        total = float(ranks.sum(torch.tensor(squares, dtype=torch.float64)))
        values, vectors = _iterate(lambda basis: _streamed_product(rows, basis, ranks), size, widths[0])
    else:
        gram = gram_matrix(rows, ranks) if gram is None else gram
        total = float(gram.diagonal().double().sum())
        values, vectors = _eigenpairs(gram, total, widths, n_components)
    rounding = 4 * torch.finfo(like.dtype).eps + _SOLVER_ERROR * torch.finfo(values.dtype).eps
    count = _count(values[values > rounding * values[0]], total, n_components)
    count = int(ranks.broadcast(torch.tensor(count, device=like.device)))
    return values[:count], vectors[:count], total


def _count(values: torch.Tensor, total: float, n_components: int | float | None) -> int:
    if isinstance(n_components, float):
        short = int((values.double().cumsum(0) < n_components * total).sum())
        n_components = short + 1 if n_components < 1 else None
    return min(len(values), n_components or len(values))


def _blocks(rows: Rows, ranks: Ranks) -> Iterator[torch.Tensor]:
    for start in range(0, rows.shape[0], BLOCK_ROWS)[ranks.rank :: ranks.size]:
        yield rows[start : start + BLOCK_ROWS]


def gram_matrix(rows: Rows, ranks: Ranks) -> torch.Tensor:
    """rows.T @ rows, of which only one triangle is multiplied out."""
    size = rows.shape[1]
    gram = rows[:1].new_zeros(size, size)
    step = max(_PANEL, size // 16)
    panels = [(start, start + step) for start in range(0, size, step)]
    for block in _blocks(rows, ranks):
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


def _subspace_widths(like: torch.Tensor, n_components: int | float | None) -> list[int]:
    """The subspaces worth trying before a full eigendecomposition."""
    size = like.shape[1]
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
    if gram.is_cuda or gram.dtype == torch.float64 or len(gram) <= _SMALL:
        return _eigh(gram.double())
    values, vectors = _eigh(gram)
    weakest = values[_count(values, total, n_components) - 1] / values[0]
    if weakest < _SOLVER_ERROR * torch.finfo(gram.dtype).eps and len(gram) < _LARGE:
        return _eigh(gram.double())
    return values, vectors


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
