"""Kramer's autoassociative network: input, sigmoid layer, linear bottleneck, sigmoid layer, linear output."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.functional import mse_loss
from torch.optim.adam import adam

from dr_models.networks.plain import PlainNetwork

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 5e-4}
_ADAM |= {"fused": True, "amsgrad": False, "maximize": False}
_STEPS_A_ROUND = 10
_PATIENCE = 6  # rounds
_MAX_ROUNDS = 150


def fit_network(rows: np.ndarray, n_latent: int, n_hidden: int, seed: int) -> PlainNetwork:
    """Minimise the squared error of reconstructing rows whose mean square is 1.

    The network soon overfits a small study. So a trial run, watched on a fifth of the rows,
    settles how long to train on all of them.
    """
    inputs = torch.tensor(rows, dtype=torch.float32)
    watched = torch.from_numpy(np.random.default_rng(seed).permutation(len(rows)) % 5 == 0)
    errors = []
    for network in islice(_train(inputs[~watched], n_latent, n_hidden, seed), _MAX_ROUNDS):
        errors.append(mse_loss(network(inputs[watched]), inputs[watched]).item())
        best = int(np.argmin(errors))
        if len(errors) - best > max(_PATIENCE, best // 2):
            break
    network = next(islice(_train(inputs, n_latent, n_hidden, seed), best, None))
    return network.double().requires_grad_(False)


def _train(inputs: torch.Tensor, n_latent: int, n_hidden: int, seed: int) -> Iterator[PlainNetwork]:
    """Train on all rows at once, without end, yielding the network after each round."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = PlainNetwork(inputs.shape[1], n_latent, [n_hidden], "tanh")
    # Wider layers need smaller steps, or the first few saturate the sigmoids.
    rate = min(0.02, 0.2 / inputs.shape[1] ** 0.5)
    # Adam's function, because making any Optimizer imports torch's compiler, which takes a second.
    weights: list[torch.Tensor] = list(network.parameters())
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    steps = [torch.zeros(()) for _ in weights]
    while True:
        for _ in range(_STEPS_A_ROUND):
            gradients = list(torch.autograd.grad(mse_loss(network(inputs), inputs), weights))
            with torch.no_grad():
                adam(weights, gradients, means, squares, [], steps, lr=rate, **_ADAM)
        yield network
