"""Centring and scaling the gradients of many weights, one by one or all at once."""

import math
from itertools import groupby

import torch
from torch import Tensor


class SeparateGradients:
    """Changes each weight's gradient where it lies. That moves the least memory, so it suits a CPU."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights

    def centred(self) -> list[Tensor]:
        """The gradients, each with a mean of zero over every unit's inputs."""
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        for gradient in gradients:
            _centre(gradient)
        return gradients

    def scale(self, gradients: list[Tensor], factors: Tensor) -> None:
        """Multiply each of the `centred` gradients by its own factor."""
        may_look = factors.is_cpu and not torch.compiler.is_compiling()  # a GPU would have to be waited for
        for gradient, factor in zip(gradients, factors.unbind(), strict=True):
            if not may_look or factor != 1:
                gradient.mul_(factor)


class JoinedGradients:
    """Does the same on a copy in one buffer. That takes the fewest kernels, so it suits a GPU."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights
        # Side by side, the weights whose units have equally many inputs are the rows of one matrix.
        widths = [weight[0].numel() if weight.ndim > 1 else 0 for weight in weights]
        order = sorted(range(len(weights)), key=widths.__getitem__)
        sizes = [weights[position].numel() for position in order]
        buffer = weights[0].new_empty(sum(sizes))
        pieces = dict(zip(order, buffer.split_with_sizes(sizes), strict=True))
        self._gradients = [pieces[position].view_as(weight) for position, weight in enumerate(weights)]
        totals = {
            width: sum(weights[position].numel() for position in alike)
            for width, alike in groupby(order, widths.__getitem__)
        }
        blocks = zip(totals, buffer.split_with_sizes(list(totals.values())), strict=True)
        self._matrices = [block.view(-1, width) for width, block in blocks if width]
        # Cut into rows of this length, no row has parts of two weights.
        self._rows = buffer.view(-1, length := math.gcd(*sizes))
        owners = torch.tensor(order, dtype=torch.int32).repeat_interleave(torch.tensor(sizes) // length)
        self._owners = owners.to(buffer.device)

    def centred(self) -> list[Tensor]:
        torch._foreach_copy_(self._gradients, [w.grad for w in self.weights if w.grad is not None])
        for matrix in self._matrices:
            _centre(matrix)
        return self._gradients

    def scale(self, gradients: list[Tensor], factors: Tensor) -> None:
        self._rows.mul_(factors.index_select(0, self._owners)[:, None])


def gradient_set(weights: list[Tensor]) -> SeparateGradients | JoinedGradients:
    """For weights that all have a gradient."""
    can_join = all(weight.is_contiguous() and weight.dtype == weights[0].dtype for weight in weights)
    return JoinedGradients(weights) if can_join and weights[0].is_cuda else SeparateGradients(weights)


def _centre(gradient: Tensor) -> None:
    if gradient.ndim > 1:
        gradient -= gradient.mean(tuple(range(1, gradient.ndim)), keepdim=True)
