"""Kramer's autoassociative network: input, sigmoid layer, linear bottleneck, sigmoid layer, linear output."""

import numpy as np
import torch

from dr_models.networks.plain import PlainAutoencoder


def fit_network(
    rows: np.ndarray, n_latent: int, n_hidden: int, weight_decay: float, n_steps: int, seed: int
) -> PlainAutoencoder:
    """Minimise the squared error of reconstruction, on all rows at once. Their mean square should be 1."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = PlainAutoencoder(rows.shape[1], n_latent, [n_hidden], "tanh")
    inputs = torch.tensor(rows, dtype=torch.float32)
    # Wider layers need smaller steps, or the first of them saturate the sigmoids.
    rate = min(0.02, 0.2 / rows.shape[1] ** 0.5)
    optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=weight_decay, fused=True)
    for step in range(n_steps):
        optimizer.param_groups[0]["lr"] = rate * min(1, 2 - 2 * step / n_steps)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network.decode(network.encode(inputs)), inputs).backward()
        optimizer.step()
    return network.double().requires_grad_(False)
