"""Batches that are the same for any number of ranks, and score only what was measured."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dr_models.compendium.matrix import SplitMatrix
from dr_models.numerics.ranks import Ranks

# A rank's inputs, and the function that sums each row's squared errors over its measured genes.
Examples = tuple[Tensor, Callable[[Tensor], Tensor]]

_SHAPES = 6  # of the rows that are scored on genes; torch compiles a function for up to eight


@dataclass
class Batch:
    """One rank's share of a batch. A loss is a sum over that share, divided by a count of the whole batch."""

    inputs: Tensor  # standardised genes, with missing ones filled in; for `ae` and `avae`, principal scores
    row_errors: Callable[[Tensor], Tensor]  # of a reconstruction: each row's sum of squares, where measured
    share: slice  # this rank's rows of the whole batch; it may have none
    rows: np.ndarray  # of the whole batch, as positions in the compendium
    n_values: int | Tensor  # measured, in the whole batch; a tensor in a compiled step

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def squared_error(self, reconstructed: Tensor) -> Tensor:
        return self.row_errors(reconstructed).sum()

    def mse(self, reconstructed: Tensor) -> Tensor:
        return self.squared_error(reconstructed) / self.n_values


class GeneExamples:
    """Inputs and outputs are standardised genes."""

    def __init__(self, matrix: SplitMatrix) -> None:
        self.matrix = matrix
        self.is_held = matrix.is_held

    def __call__(self, rows: np.ndarray, places: Tensor) -> Examples:
        """`places` are the same `rows`, on the device."""
        genes, measured = self.matrix.rows(rows, places)
        return genes, lambda outputs: _squared_errors(outputs, genes, measured)


class ScoreExamples:
    """Inputs and outputs are scores on orthonormal axes; the error is still that of the genes."""

    def __init__(
        self, matrix: SplitMatrix, axes: Tensor, may_hold: Callable[[int], bool], few_shapes: bool = False
    ) -> None:
        """`few_shapes` is for a compiled step, which is compiled again for each new shape."""
        self.matrix, self._few_shapes = matrix, few_shapes
        self._axes = axes.to(matrix.device)
        self._stored = matrix.scores(axes)
        self._held = (
            torch.tensor(self._stored, device=matrix.device) if may_hold(self._stored.nbytes) else None
        )
        self.is_held = self._held is not None and (matrix.is_held or not matrix.incomplete.any())

    def __call__(self, rows: np.ndarray, places: Tensor) -> Examples:
        if self._held is None:
            stored = self.matrix.on_device(self._stored[rows])
        else:
            stored = self._held.index_select(0, places)
        scores, outside = stored[:, :-1], stored[:, -1]
        incomplete = self.matrix.incomplete[rows]
        if not incomplete.any():
            return scores, lambda outputs: _squared_errors(outputs, scores, outside=outside)
        # Rows with filled values are scored on their genes. A complete row scores the same either way.
        step = -(-len(rows) // _SHAPES) if self._few_shapes else 1
        chosen = np.argsort(~incomplete, kind="stable")[: -(-incomplete.sum() // step) * step]
        (genes, measured), holed = self.matrix.rows(rows[chosen]), self.matrix.on_device(chosen)

        def row_errors(outputs: Tensor) -> Tensor:
            on_genes = _squared_errors(outputs.index_select(0, holed) @ self._axes, genes, measured)
            return _squared_errors(outputs, scores, outside=outside).index_copy(0, holed, on_genes)

        return scores, row_errors


def training_batch_size(asked: int | None, n_training: int) -> int:
    """Over all ranks. Left open, it is the largest of 128 to 1,024 that leaves 80 steps an epoch."""
    return asked or max([128, *(size for size in (256, 512, 1024) if n_training >= 80 * size)])


@dataclass(frozen=True)
class Batching:
    """How a model wants its batches."""

    examples: GeneExamples | ScoreExamples
    size: int | None = None
    seed: int = 0  # of the order of rows
    least_rows: int = 1  # a last batch with fewer is dropped
    model: object = None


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
        make = partial(self._batch, self.examples.matrix.on_device(self.order))  # one copy serves all steps
        if self.examples.is_held:
            yield from map(make, range(len(self)))
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(make, 0)
            for number in range(1, len(self)):
                batch, ahead = ahead.result(), reader.submit(make, number)
                yield batch
            yield ahead.result()

    def _batch(self, order_on_device: Tensor, number: int) -> Batch:
        span = slice(number * self.size, (number + 1) * self.size)
        rows, share = self.order[span], slice(self.ranks.rank, None, self.ranks.size)
        n_values = int(self.examples.matrix.n_measured[rows].sum())
        examples = self.examples(np.ascontiguousarray(rows[share]), order_on_device[span][share])
        return Batch(*examples, share, rows, n_values)


class TrainingBatches(Batches):
    """Shuffled by the seed and the epoch alone, so that a fit can resume at any batch."""

    def __init__(
        self, batching: Batching, rows: np.ndarray, ranks: Ranks, position: Callable[[], tuple[int, int]]
    ) -> None:
        """`position` gives the epoch, and how many of its batches are done."""
        size = training_batch_size(batching.size, len(rows))
        n_left_over = len(rows) % size if len(rows) % size < batching.least_rows else 0
        super().__init__(batching.examples, rows[: len(rows) - n_left_over], size, ranks)
        self._rows, self._seed, self._position = rows, batching.seed, position

    def __iter__(self) -> Iterator[Batch]:
        epoch, n_done = self._position()  # at the first batch, by when the Trainer has restored its counts
        order = np.random.default_rng([self._seed, 0, epoch]).permutation(self._rows)
        yield from Batches(self.examples, order[n_done * self.size : len(self.order)], self.size, self.ranks)

    # With these, Lightning knows that the loader resumes. Its own counts are all the state there is.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def _squared_errors(
    outputs: Tensor, targets: Tensor, measured: Tensor | None = None, outside: Tensor | None = None
) -> Tensor:
    """Each row's sum over its `measured` values, plus the error `outside` these columns."""
    if torch.compiler.is_compiling():  # the compiler saves memory by itself, and refuses our way of it
        return _SquaredErrors.compute(outputs, targets, measured, outside)[0]
    return _SquaredErrors.apply(outputs, targets, measured, outside)


class _SquaredErrors(torch.autograd.Function):
    """Keeps one batch-sized tensor for both passes, where autograd would make four."""

    @staticmethod
    def compute(
        outputs: Tensor, targets: Tensor, measured: Tensor | None, outside: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        errors = outputs - targets
        if measured is not None:
            errors.mul_(measured)
        norms = torch.linalg.vector_norm(errors, dim=1)
        return norms.square() if outside is None else outside.addcmul(norms, norms), errors

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        sums, context.errors = _SquaredErrors.compute(*arguments)
        return sums

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        errors, context.errors = context.errors, None
        return errors.mul_(2 * gradient[:, None]), None, None, None
