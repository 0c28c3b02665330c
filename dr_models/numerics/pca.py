"""The one PCA: principal axes from the smaller Gram matrix, with rows streamed in blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch

from dr_models.numerics.ranks import ALONE, Ranks

BLOCK_ROWS = 2048
_PANEL = 256  # rows of a Gram matrix computed at a time
_SMALL = 1500  # up to this size, a full eigendecomposition in float64 takes under a second
# Beyond this size a GPU is given no eigendecomposition. CUDA's needs six times the matrix's memory in
# float64 and fails above some 23,000 rows; in float32 it fails on large matrices of low rank.
_LARGE = 6000
_PRODUCTS = 6  # of subspace iteration; twice as many where the result has to be exact
_EXACT = 1e-4  # an eigenvector's residual, as a share of its eigenvalue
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
    A few axes of a large float32 matrix come from subspace iteration: they capture
    nearly all the variance that the exact ones do, but the last of them are mixtures.
    With more rows than features, `gram` may give rows.T @ rows, if the caller has it already.
    """
    n_rows, n_features = rows.shape
    like = rows[:1]
    if n_rows <= n_features:
        matrix = rows[:]
        values, vectors, total = _scatter_eigenpairs(matrix.T, n_components, ranks)
        axes = orthonormalised(vectors @ matrix)  # rounding leaves the weak ones oblique
    else:
        values, axes, total = _scatter_eigenpairs(rows, n_components, ranks, gram)
    axes = upright(axes).contiguous()
    divisor = max(n_rows - 1, 1)
    variances = (values / divisor).to(like.dtype)
    return PrincipalAxes(ranks.broadcast(axes), ranks.broadcast(variances), total / divisor)


def values_needed(n_rows: int, n_features: int, device: torch.device) -> int:
    """The most float32 values that `principal_axes` holds on this device, beside the blocks of rows."""
    size = min(n_rows, n_features)
    rows = n_rows * n_features if n_rows <= n_features else 0
    if device.type != "cuda":
        return rows + 3 * size**2
    width = min(size, _LARGE)
    return rows + size**2 + max(size * width + 12 * width**2, 4 * size * width)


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
    is_few = isinstance(n_components, int) and size > _SMALL and widths and 4 * _PRODUCTS * widths[0] < size
    if gram is None and is_few:  # A few passes over the rows cost less than their Gram matrix.
        squares = (block.norm(dim=1).double().square().sum() for block in _blocks(rows, ranks))
        total = float(ranks.sum(sum(squares, like.new_zeros((), dtype=torch.float64))))
        values, vectors = _iterate(lambda basis: _streamed_product(rows, basis, ranks), like, widths[0])
    else:
        gram = gram_matrix(rows, ranks) if gram is None else gram
        total = float(gram.diagonal().double().sum())
        values, vectors = _eigenpairs(gram, total, widths, n_components)
    rounding = 4 * torch.finfo(like.dtype).eps + _SOLVER_ERROR * torch.finfo(values.dtype).eps
    count = _count(values[values > rounding * values[0]], total, n_components)
    count = int(ranks.broadcast(torch.tensor(count, device=like.device)))
    return values[:count].to(like.device), vectors[:count].to(like), total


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
    product = basis.new_zeros(basis.shape)
    for block in _blocks(rows, ranks):
        product.addmm_(block.T, block @ basis)
    return ranks.sum(product)


def _subspace_widths(like: torch.Tensor, n_components: int | float | None) -> list[int]:
    """The subspaces worth trying before a full eigendecomposition."""
    size = like.shape[1]
    if like.dtype != torch.float32 or not n_components:
        return []
    # The full one would leave the GPU for the host, so there any subspace that fits is worth trying.
    widest = _LARGE if like.is_cuda and size > _LARGE else size // (4 if size > _SMALL else 8)
    if isinstance(n_components, int):
        width = n_components + max(32, n_components // 6)
        return [width] if width <= widest else []
    if size <= _SMALL or n_components >= 1:
        return []
    return sorted({min(size // 10, widest), min(size // 4, widest), widest})


def _eigenpairs(
    gram: torch.Tensor, total: float, widths: list[int], n_components: int | float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Descending eigenvalues, and eigenvectors as rows: at least as many as are asked for."""
    if len(gram) <= _SMALL and widths:
        values, vectors = _iterate(gram.matmul, gram, widths[0], 2 * _PRODUCTS)
        count = _count(values, total, n_components)
        residuals = (vectors[:count] @ gram - values[:count, None] * vectors[:count]).norm(dim=1)
        return (
            (values, vectors) if (residuals < _EXACT * values[:count]).all() else _eigh(gram, torch.float64)
        )
    least = 0.0  # axes that the share is known to need
    for width in widths:
        if least > (trusted := width * 6 // 7):
            continue
        values, vectors = _iterate(gram.matmul, gram, width)
        if not isinstance(n_components, float) or _count(values, total, n_components) <= trusted:
            return values, vectors
        least = trusted + float((n_components * total - values[:trusted].sum()) / values[trusted - 1])
    if gram.dtype == torch.float64 or len(gram) <= (_LARGE if gram.is_cuda else _SMALL):
        return _eigh(gram, torch.float64)
    values, vectors = _eigh(gram, torch.float32)
    weakest = values[_count(values, total, n_components) - 1] / values[0]
    if weakest < _SOLVER_ERROR * torch.finfo(gram.dtype).eps and len(gram) < _LARGE:
        return _eigh(gram, torch.float64)
    return values, vectors


def _eigh(matrix: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Of a large matrix, the vectors stay on the host, since few of them may be wanted."""
    values, vectors = torch.linalg.eigh((matrix.cpu() if len(matrix) > _LARGE else matrix).to(dtype))
    return values.flip(0), vectors.T.flip(0)


def _iterate(
    multiply: Callable[[torch.Tensor], torch.Tensor],
    like: torch.Tensor,
    width: int,
    n_products: int = _PRODUCTS,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Leading eigenpairs of a positive semi-definite operator on rows like these, by subspace iteration."""
    basis = torch.randn(like.shape[1], width, generator=torch.Generator().manual_seed(0)).to(like.device)
    shift = basis.new_zeros(())
    for done in range(n_products - 1):
        basis, triangle = torch.linalg.qr(multiply(basis).addcmul_(basis, shift, value=-1))
        if done:  # Centring the unwanted eigenvalues on zero makes them fade sooner.
            shift = (shift + triangle.diagonal().abs().min()) / 2
        del triangle
    values, rotation = _eigh(basis.T @ multiply(basis), torch.float64)
    return values, rotation.to(basis) @ basis.T
