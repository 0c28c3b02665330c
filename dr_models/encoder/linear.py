"""Encoders that are one matrix each way. They run in NumPy, so that no command waits for torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

LINEAR = ("orthogonal", "mixture", "programs")  # as networks/registry.py names them
_PROGRAM_SPREAD = 5.0  # in standardised units; wide, so that the measured genes decide


@dataclass(frozen=True)
class LinearMaps:
    """Between standardised genes and latents. Every matrix is latents x genes."""

    latent_names: list[str]
    filters: np.ndarray
    inverse: np.ndarray
    components: np.ndarray  # the weights to show
    fill_factors: np.ndarray | None = None  # further loadings for filling in missing genes

    def encode(self, genes: np.ndarray) -> np.ndarray:
        return genes @ self.filters.T

    def decode(self, latents: np.ndarray) -> np.ndarray:
        return latents @ self.inverse


def linear_maps(
    architecture: Mapping[str, Any], stored: Callable[[str], np.ndarray], scale: np.ndarray
) -> LinearMaps:
    """`stored` gives a network's tensor by its name, and `scale` is each gene's spread."""
    n_latent = architecture["n_latent"]
    if architecture["name"] == "orthogonal":
        axes = stored("axes")
        return LinearMaps(_numbered("PC", n_latent), axes, axes, axes)
    if architecture["name"] == "mixture":
        unmixing, weights, ones = stored("unmixing"), stored("gene_weights"), np.ones_like(scale)
        filters = np.vstack([unmixing - unmixing.mean(1, keepdims=True), ones / len(ones)])
        components = np.vstack([stored("components"), ones])
        names = [*_numbered("IC", n_latent - 1), "sample_mean"]
        return LinearMaps(names, filters * weights, components / weights, components)
    filters, inverse, n_axes = stored("filters"), stored("inverse"), architecture["n_axes"]
    names = _numbered("PC", n_axes) + _numbered("program", n_latent - n_axes)
    if n_axes:  # format 1
        return LinearMaps(names, filters, inverse, filters)
    # The scaler's factors are mostly tissues and platforms; a missing gene should also follow its program.
    factors = inverse * (_PROGRAM_SPREAD / np.sqrt(np.vecdot(inverse, inverse)))[:, None]
    return LinearMaps(names, filters, inverse, inverse * scale, factors)


def _numbered(kind: str, count: int) -> list[str]:
    return [f"{kind}{number + 1}" for number in range(count)]
