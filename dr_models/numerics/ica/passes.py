"""One pass over the whitened genes for a batch of runs, which is most of ICA's work."""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

N_SUBSETS = 4
# A gene whose mean square over the sources exceeds these is in every subset, or in every second one.
_HEAVY, _MIDDLING = 2.5, 0.9
_GAUSSIAN_LOG_COSH = 0.3745672075
_CACHED_VALUES = 2**17


class Genes(Protocol):
    """Whitened genes z with weights w, held in some precision."""

    def rounded(self, rows: Tensor) -> Tensor:
        """The rows as `sums` sees them."""

    def sums(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """With t = tanh(rows @ z): (w t) @ z.T, and each row's sum of w t squared."""


class Float32Genes:
    def __init__(self, white: Tensor, weights: Tensor | None = None) -> None:
        self._white = white
        self._roots = None if weights is None else weights.sqrt()
        self._weighted = white if self._roots is None else white * self._roots

    def rounded(self, rows: Tensor) -> Tensor:
        return rows

    def sums(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        products, squares = torch.zeros_like(rows), rows.new_zeros(len(rows))
        doubled = 2 * rows
        for block in _blocks(self._white):
            half_tanh = (doubled @ self._white[:, block]).sigmoid_().sub_(0.5)  # three times as fast as tanh
            if self._roots is not None:
                half_tanh.mul_(self._roots[block])
            products.addmm_(half_tanh, self._weighted[:, block].T, alpha=2)
            norms = torch.linalg.vector_norm(half_tanh, dim=1)
            squares.addcmul_(norms, norms, value=4)
        return products, squares


class Float16Genes:
    """For a GPU's matrix units, which want sizes that divide by 8."""

    def __init__(self, white: Tensor, weights: Tensor | None = None) -> None:
        self._padding, more_genes = -len(white) % 8, -white.shape[1] % 8
        self._white = torch.nn.functional.pad(white.half(), (0, more_genes, 0, self._padding))
        self._roots, self._weighted = None, self._white
        if weights is not None:
            self._roots = torch.nn.functional.pad(weights.sqrt().half(), (0, more_genes))
            self._weighted = self._white * self._roots

    def rounded(self, rows: Tensor) -> Tensor:
        return rows.half().float()

    def sums(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        tanh = (torch.nn.functional.pad(rows.half(), (0, self._padding)) @ self._white).tanh_()
        if self._roots is not None:
            tanh.mul_(self._roots)
        products = torch.mm(tanh, self._weighted.T, out_dtype=torch.float32)[:, : rows.shape[1]]
        return products, torch.linalg.vector_norm(tanh, dim=1, dtype=torch.float32).square_()


def _in_16_bits(white: Tensor, weights: Tensor | None = None) -> Genes:
    """The fastest form that the device has."""
    if white.is_cuda:
        return Float16Genes(white, weights)
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return Float32Genes(white, weights)
    from dr_models.numerics.ica.int16 import Int16Genes  # numba is slow to import

    return Int16Genes(white, weights)


class WhiteGenes:
    """Dimensions x genes with zero means and unit covariance, shared by all runs.

    `exact`, `rough` and `subset` each give FastICA's update, E[g'(y)] W - E[g(y) z], relative to
    the rotation W, for a stack of rotations. Its diagonal says how far each source is from
    Gaussian, and it is symmetric where the contrast is stationary.
    """

    def __init__(self, white: Tensor) -> None:
        self.white = white
        self._exact, self._rough = Float32Genes(white), _in_16_bits(white)
        self._subsets = []
        for columns, weights in _subsets(white):
            total = float(weights.sum())
            columns, weights = (part.to(white.device, non_blocking=True) for part in (columns, weights))
            genes = white.index_select(1, columns)
            covariance = (genes * (weights / white.shape[1])) @ genes.T
            self._subsets.append((_in_16_bits(genes, weights), covariance, total))

    def exact(self, rotations: Tensor) -> Tensor:
        return self._update(self._exact, rotations, rotations, self.white.shape[1])

    def rough(self, rotations: Tensor) -> Tensor:
        return self._update(self._rough, rotations, self._rough.rounded(rotations), self.white.shape[1])

    def subset(self, rotations: Tensor, which: int) -> Tensor:
        """From about 40% of the genes. Using their own covariance cancels most of the sampling noise."""
        genes, covariance, total = self._subsets[which]
        return self._update(genes, rotations, torch.bmm(rotations, covariance.expand_as(rotations)), total)

    def _update(self, genes: Genes, rotations: Tensor, linear: Tensor, total_weight: float) -> Tensor:
        products, squares = genes.sums(rotations.flatten(0, 1))
        slopes = squares.sub_(total_weight)[:, None]
        scale = -1 / self.white.shape[1]
        moved = torch.addcmul(products, slopes, linear.flatten(0, 1)).view_as(rotations)
        return torch.baddbmm(moved, moved, rotations.mT, beta=0, alpha=scale)


def _subsets(white: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The columns and weights of subsets that together count every gene alike.

    A gene adds noise as the square of its mean square does, so heavy genes are seen most often.
    """
    sizes = torch.linalg.vector_norm(white, dim=0).cpu().numpy() ** 2 / len(white)
    periods = np.where(sizes > _HEAVY, 1, np.where(sizes > _MIDDLING, 2, N_SUBSETS))
    periods[sizes.argmax()] = 1  # so that no subset is empty
    turns = np.zeros(len(sizes), int)
    for period in (2, N_SUBSETS):
        turns[periods == period] = np.arange((periods == period).sum()) % period
    members = (np.flatnonzero(turns == subset % periods) for subset in range(N_SUBSETS))
    return [(torch.from_numpy(genes), torch.from_numpy(periods[genes]).float()) for genes in members]


def contrasts(directions: Tensor, white: Tensor) -> Tensor:
    """How far the mean log cosh of each source is from a Gaussian's."""
    total = white.new_zeros(len(directions), dtype=torch.float64)
    for block in _blocks(white):
        doubled = (2 * directions @ white[:, block]).abs_()
        total.add_(doubled.sum(1), alpha=0.5)
        total.sub_(doubled.sigmoid_().log_().sum(1))
    return (total / white.shape[1] - (math.log(2) + _GAUSSIAN_LOG_COSH)).abs_()


def _blocks(white: Tensor) -> list[slice]:
    """Genes whose scores stay in a CPU's cache."""
    step = white.shape[1] if white.is_cuda else max(_CACHED_VALUES // len(white), 1024)
    return [slice(start, start + step) for start in range(0, white.shape[1], step)]
