"""The adversarial variational autoencoder, whose encoder and discriminator share a trunk."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dr_models.networks.axes import AxesNetwork
from dr_models.networks.layers import hidden_layers, silent_linear


class VariationalAutoencoder(AxesNetwork):
    """Starts as probabilistic PCA. The latents are the means; their prior is the standard normal."""

    shrinkage: Tensor  # the part of each unit's variance that its mean carries at the start, as a root
    gene_noise: Tensor  # the standard deviation of what the latents leave unexplained in each gene

    def __init__(self, n_genes: int, n_axes: int, n_latent: int, hidden: Sequence[int]) -> None:
        super().__init__(n_genes, n_axes, n_latent)
        self.register_buffer("shrinkage", torch.ones(n_latent))
        self.register_buffer("gene_noise", torch.zeros(n_genes))
        self.trunk = hidden_layers([n_axes, *hidden])
        self.mean_head = silent_linear(hidden[-1], n_latent)
        self.spread_head = silent_linear(hidden[-1], n_latent)
        self.discriminator_head = nn.Linear(hidden[-1], 1)
        self.decoder = hidden_layers([n_latent, *reversed(hidden)]).append(silent_linear(hidden[0], n_axes))

    def start_as_ppca(self, noise_variance: float, rows: Tensor) -> None:
        """Take the posterior that is best for a linear decoder at this noise, on training `rows`."""
        axes, leading = self.axes[: self.n_latent], self.spreads[: self.n_latent].square()
        variances = noise_variance / (leading + noise_variance)
        outside = torch.addmm(rows, rows @ axes.T, axes, alpha=-1).square_().mean(0)
        self.gene_noise.copy_((outside + (leading * variances) @ axes.square()).sqrt())
        self.spread_head.bias.data.copy_(variances.log())
        self.shrinkage.copy_((1 - variances).sqrt())

    def trunk_inputs(self, scores: Tensor) -> Tensor:
        """Half-way whitened, to a mean square of 1."""
        return scores / (self.spreads * self.spreads.mean()).sqrt()

    def posterior(self, scores: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Means and log variances, given the scores and the trunk's features of them."""
        means = scores[:, : self.n_latent] * self.shrinkage + self.mean_head(features) * self.weakest
        return means / self.spreads[: self.n_latent], self.spread_head(features).to(means.dtype).clamp_max(10)

    def infer(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return self.posterior(scores, self.trunk(self.trunk_inputs(scores)))

    def encode_scores(self, scores: Tensor) -> Tensor:
        return self.infer(scores)[0]

    def expand(self, latents: Tensor) -> Tensor:
        leading = latents * self.spreads[: self.n_latent]
        correction = self.decoder(leading / self.typical) * (self.spreads * self.weakest).sqrt()
        return self.add_leading(correction, leading * self.shrinkage)

    def generate(self, n: int, rng: np.random.Generator) -> Tensor:
        """Standardised profiles from the prior. Without their noise, genes would correlate too strongly."""
        latents, noise = (
            torch.from_numpy(rng.standard_normal((n, width), np.float32)).to(self.axes)
            for width in (self.n_latent, len(self.gene_noise))
        )
        return self.decode(latents).addcmul_(noise, self.gene_noise)


def kl_divergence(means: Tensor, log_variances: Tensor) -> Tensor:
    """Each row's KL divergence from the prior, as a mean over latent units."""
    return (means.square() + log_variances.exp() - 1 - log_variances).mean(1) / 2
