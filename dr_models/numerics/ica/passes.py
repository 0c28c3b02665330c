"""One pass over the whitened genes, which is nearly all of ICA's work."""

import math
from typing import Protocol

import torch

_GAUSSIAN_LOG_COSH = 0.3745672075
_CACHED_VALUES = 2**17


class Genes(Protocol):
    """Whitened genes z, held in some precision."""

    def rounded(self, rotation: torch.Tensor) -> torch.Tensor:
        """The rotation as `sums` sees it."""

    def sums(self, rotation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """With t = tanh(rotation @ z): t @ z.T, and each row's sum of t squared."""


class Float32Genes:
    def __init__(self, white: torch.Tensor) -> None:
        self._white = white

    def rounded(self, rotation: torch.Tensor) -> torch.Tensor:
        return rotation

    def sums(self, rotation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        products, squares = torch.zeros_like(rotation), rotation.new_zeros(len(rotation))
        doubled = 2 * rotation
        for block in _blocks(self._white):
            half_tanh = (doubled @ block).sigmoid_().sub_(0.5)  # three times as fast as torch.tanh
            products.addmm_(half_tanh, block.T, alpha=2)
            squares.add_(torch.linalg.vector_norm(half_tanh, dim=1).square(), alpha=4)
        return products, squares


class Float16Genes:
    """For a GPU's matrix units, which want sizes that divide by 8."""

    def __init__(self, white: torch.Tensor) -> None:
        self._padding = -len(white) % 8
        self._white = torch.nn.functional.pad(white.half(), (0, -white.shape[1] % 8, 0, self._padding))

    def rounded(self, rotation: torch.Tensor) -> torch.Tensor:
        return rotation.half().float()

    def sums(self, rotation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        tanh = (torch.nn.functional.pad(rotation.half(), (0, self._padding)) @ self._white).tanh_()
        products = torch.mm(tanh, self._white.T, out_dtype=torch.float32)[:, : len(rotation)]
        return products, torch.linalg.vector_norm(tanh, dim=1, dtype=torch.float32).square()


def _in_16_bits(white: torch.Tensor) -> Genes:
    """The fastest form that the device has."""
    if white.is_cuda:
        return Float16Genes(white)
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return Float32Genes(white)
    from dr_models.numerics.ica.int16 import Int16Genes  # numba is slow to import

    return Int16Genes(white)


class WhiteGenes:
    """Dimensions x genes with zero means and unit covariance, shared by all runs.

    `exact`, `rough` and `half` each give FastICA's update, E[g'(y)] W - E[g(y) z], relative to
    the rotation W. Its diagonal says how far each source is from Gaussian, and it is symmetric
    where the contrast is stationary.
    """

    def __init__(self, white: torch.Tensor) -> None:
        self.white = white
        self._exact = Float32Genes(white)
        halves = [white[:, first::2].contiguous() for first in (0, 1)]
        self._halves = [_in_16_bits(half) for half in halves]
        self._covariances = [half @ half.T / half.shape[1] for half in halves]
        self._counts = [half.shape[1] for half in halves]

    def exact(self, rotation: torch.Tensor) -> torch.Tensor:
        return _update(rotation, rotation, *self._exact.sums(rotation), self.white.shape[1])

    def rough(self, rotation: torch.Tensor) -> torch.Tensor:
        (products, squares), others = (half.sums(rotation) for half in self._halves)
        linear = self._halves[0].rounded(rotation)
        return _update(rotation, linear, products + others[0], squares + others[1], self.white.shape[1])

    def half(self, rotation: torch.Tensor, which: int) -> torch.Tensor:
        """From the even or the odd genes. Using their own covariance cancels most of the sampling noise."""
        linear = rotation @ self._covariances[which]
        return _update(rotation, linear, *self._halves[which].sums(rotation), self._counts[which])


def contrasts(directions: torch.Tensor, white: torch.Tensor) -> torch.Tensor:
    """How far the mean log cosh of each source is from a Gaussian's."""
    total = white.new_zeros(len(directions), dtype=torch.float64)
    for block in _blocks(white):
        doubled = (2 * directions @ block).abs_()
        total += doubled.sum(1) / 2
        total -= doubled.sigmoid_().log_().sum(1)
    return (total / white.shape[1] - math.log(2) - _GAUSSIAN_LOG_COSH).abs()


def _blocks(white: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Pieces whose scores stay in a CPU's cache."""
    return (white,) if white.is_cuda else white.split(max(_CACHED_VALUES // len(white), 1024), 1)


def _update(
    rotation: torch.Tensor, linear: torch.Tensor, products: torch.Tensor, squares: torch.Tensor, n_genes: int
) -> torch.Tensor:
    return torch.addcmul(products, (squares - n_genes)[:, None], linear).div_(-n_genes) @ rotation.T
