"""Batches that are the same for any number of ranks, and score only what was measured."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dr_models.compendium.matrix import SplitMatrix
from dr_models.numerics.ranks import Ranks

# A rank's inputs, and the function that sums the squared errors of its outputs over measured genes.
Examples = tuple[Tensor, Callable[[Tensor], Tensor]]


@dataclass
class Batch:
    inputs: Tensor
    squared_error: Callable[[Tensor], Tensor]
    share: slice  # this rank's rows of the whole batch; it may have none
    n_rows: int  # of the whole batch
    n_values: int  # measured, in the whole batch


class GeneExamples:
    """Inputs and outputs are standardised genes."""

    def __init__(self, matrix: SplitMatrix) -> None:
        self.matrix = matrix
        self.is_held = matrix.is_held

    def __call__(self, rows: np.ndarray) -> Examples:
        genes, measured = self.matrix.rows(rows)
        return genes, lambda outputs: _SquaredError.apply(outputs, genes, measured)


class ScoreExamples:
    """Inputs and outputs are scores on orthonormal axes; the error is still that of the genes."""

    def __init__(self, matrix: SplitMatrix, axes: Tensor, may_hold: Callable[[int], bool]) -> None:
        self.matrix = matrix
        self._axes = axes.to(matrix.device)
        self._stored = matrix.scores(axes)
        self._held = (
            torch.tensor(self._stored, device=matrix.device) if may_hold(self._stored.nbytes) else None
        )
        self.is_held = self._held is not None and (matrix.is_held or not matrix.incomplete.any())

    def __call__(self, rows: np.ndarray) -> Examples:
        if self._held is None:
            stored = self.matrix.on_device(self._stored[rows])
        else:
            stored = self._held.index_select(0, self.matrix.on_device(rows))
        scores, outside = stored[:, :-1], stored[:, -1]
        incomplete = self.matrix.incomplete[rows]
        if not incomplete.any():
            return scores, lambda outputs: _SquaredError.apply(outputs, scores, None) + outside.sum()
        whole, holed = (self.matrix.on_device(np.flatnonzero(which)) for which in (~incomplete, incomplete))
        genes, measured = self.matrix.rows(rows[incomplete])

        def squared_error(outputs: Tensor) -> Tensor:
            on_axes = _SquaredError.apply(outputs[whole], scores[whole], None) + outside[whole].sum()
            return on_axes + _SquaredError.apply(outputs[holed] @ self._axes, genes, measured)

        return scores, squared_error


@dataclass
class Batches:
    """This rank's share of each batch, without padding. Rows that are not held are read one batch ahead."""

    examples: GeneExamples | ScoreExamples
    order: np.ndarray
    size: int
    ranks: Ranks

    def __len__(self) -> int:
        return -(-len(self.order) // self.size)

    def __iter__(self) -> Iterator[Batch]:
        if self.examples.is_held:
            yield from map(self._batch, range(len(self)))
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._batch, 0)
            for number in range(1, len(self)):
                batch, ahead = ahead.result(), reader.submit(self._batch, number)
                yield batch
            yield ahead.result()

    def _batch(self, number: int) -> Batch:
        rows = self.order[number * self.size : (number + 1) * self.size]
        share = slice(self.ranks.rank, None, self.ranks.size)
        n_values = int(self.examples.matrix.n_measured[rows].sum())
        return Batch(*self.examples(np.ascontiguousarray(rows[share])), share, len(rows), n_values)


class _SquaredError(torch.autograd.Function):
    """Keeps one batch-sized tensor for both passes, where autograd would make four."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, targets: Tensor, measured: Tensor | None) -> Tensor:
        context.errors = errors = outputs - targets
        if measured is not None:
            errors.mul_(measured)
        return torch.linalg.vector_norm(errors, dim=1).square().sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        errors, context.errors = context.errors, None
        return errors.mul_(2 * gradient), None, None
