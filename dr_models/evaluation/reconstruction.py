"""How well a network gives back the rows that it encodes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dr_models.compendium.matrix import SplitMatrix
from dr_models.networks.base import Network
from dr_models.networks.variational import VariationalAutoencoder, kl_divergence


@dataclass(frozen=True)
class Reconstruction:
    """Errors count measured values only."""

    mse: float  # in each gene's training standard deviations
    mse_log2: float
    sample_errors: np.ndarray
    latents: Tensor
    kl: float | None


def reconstruct(network: Network, matrix: SplitMatrix, rows: np.ndarray) -> Reconstruction:
    by_gene = torch.zeros(len(matrix.genes), dtype=torch.float64, device=matrix.device)
    by_sample, latents, divergences = [], [], []
    for block in matrix.blocks(rows):
        genes, measured = matrix.rows(block)
        latents.append(network.encode(genes))
        if isinstance(network, VariationalAutoencoder):
            divergences.append(kl_divergence(*network.infer(network.project(genes))))
        errors = network.decode(latents[-1]).sub_(genes).square_()
        if measured is not None:
            errors.mul_(measured)
        by_gene += errors.sum(0)
        by_sample.append(errors.sum(1))
    counts = matrix.n_measured[rows]
    return Reconstruction(
        mse=float(by_gene.sum()) / int(counts.sum()),
        mse_log2=float(by_gene @ matrix.scaler.scale.double().square()) / int(counts.sum()),
        sample_errors=torch.cat(by_sample).cpu().numpy() / np.maximum(counts, 1),
        latents=torch.cat(latents),
        kl=float(torch.cat(divergences).mean()) if divergences else None,
    )
