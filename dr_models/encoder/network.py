"""A frozen network, with arrays in and out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from dr_models.networks.registry import restore_network
from dr_models.networks.variational import VariationalAutoencoder


class NetworkMaps:
    """Between standardised genes and latents."""

    fill_factors = None

    def __init__(self, architecture: Mapping[str, Any], file: Path) -> None:
        stored = load_file(file).items()
        weights = {
            name.removeprefix("network."): each for name, each in stored if name.startswith("network.")
        }
        self.network = restore_network(architecture, weights).double().requires_grad_(False).eval()
        self.latent_names = self.network.latent_names()

    def encode(self, genes: np.ndarray) -> np.ndarray:
        return self.network.encode(torch.from_numpy(genes)).numpy()

    def decode(self, latents: np.ndarray) -> np.ndarray:
        return self.network.decode(torch.from_numpy(latents)).numpy()

    def generate(self, n: int, rng: np.random.Generator) -> np.ndarray | None:
        """Standardised profiles from the prior; None if the network has none."""
        return (
            self.network.generate(n, rng).numpy()
            if isinstance(self.network, VariationalAutoencoder)
            else None
        )
