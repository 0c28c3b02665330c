"""Casting all of a network's linear layers for autocast in one kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def weights_cast_together(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Under autocast, the linear layers meanwhile use copies of their weights in its precision.

    Autocast would make the same copies, with a kernel for each weight and another for each gradient.
    """
    if not torch.is_autocast_enabled(device.type):
        yield
        return
    layers = [layer for layer in network.modules() if type(layer) is nn.Linear]
    places = [(layer, *named) for layer in layers for named in layer.named_parameters(recurse=False)]
    places = [place for place in places if place[2].requires_grad]
    copies = _Cast.apply(torch.get_autocast_dtype(device.type), *(weight for *_, weight in places))
    try:
        for (layer, name, _), copy in zip(places, copies, strict=True):
            vars(layer)[name] = copy  # Python looks here before a module looks among its parameters
        yield
    finally:
        for layer, name, _ in places:
            vars(layer).pop(name, None)


class _Cast(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dtype: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        context.dtype = weights[0].dtype if weights else dtype
        return _copies(weights, dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_copies(gradients, context.dtype)


def _copies(tensors: Sequence[Tensor], dtype: torch.dtype) -> tuple[Tensor, ...]:
    copies = tuple(torch.empty_like(tensor, dtype=dtype) for tensor in tensors)
    if copies:
        torch._foreach_copy_(copies, tuple(tensors))
    return copies
