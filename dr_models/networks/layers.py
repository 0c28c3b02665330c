"""Building blocks."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from dr_models.errors import UserError

ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


def hidden_layers(sizes: Sequence[int], activation: str = "gelu") -> nn.Sequential:
    """Linear layers, each followed by the activation."""
    if activation not in ACTIVATIONS:
        raise UserError(f"The activation '{activation}' is unknown. Choose from {', '.join(ACTIVATIONS)}.")
    pairs = ((nn.Linear(*shape), ACTIVATIONS[activation]()) for shape in pairwise(sizes))
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


def mlp(sizes: Sequence[int], activation: str = "gelu") -> nn.Sequential:
    """Hidden layers, then a linear one."""
    return hidden_layers(sizes[:-1], activation).append(nn.Linear(sizes[-2], sizes[-1]))


def silent_linear(n_inputs: int, n_outputs: int) -> nn.Linear:
    """A layer that starts by giving zeros, so that adding its output changes nothing yet."""
    layer = nn.Linear(n_inputs, n_outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
