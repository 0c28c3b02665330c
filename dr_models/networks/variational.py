"""The adversarial variational autoencoder, whose encoder and discriminator share a trunk."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dr_models.networks.axes import AxesNetwork
from dr_models.networks.base import AffineOutputNetwork
from dr_models.networks.layers import hidden_layers, silent_linear


class VariationalAutoencoder(AffineOutputNetwork):
    """The latents are the posterior's means; their prior is the standard normal.

    Its `inputs` are what `project` makes of the genes.
    """

    gene_noise: Tensor  # the standard deviation of what the latents leave unexplained in each gene

    def _add_layers(self, n_genes: int, widths: Sequence[int], head: Callable[[int, int], nn.Linear]) -> None:
        self.register_buffer("gene_noise", torch.zeros(n_genes))
        self.trunk = hidden_layers(widths)
        self.mean_head = head(widths[-1], self.n_latent)
        self.spread_head = silent_linear(widths[-1], self.n_latent)
        self.discriminator_head = nn.Linear(widths[-1], 1)
        self.decoder = hidden_layers([self.n_latent, *reversed(widths[1:])])

    def project(self, genes: Tensor) -> Tensor:
        return genes

    def decode_inputs(self, latents: Tensor) -> Tensor:
        return self.decode(latents)

    def decode_genes(self, latents: Tensor, genes: Tensor) -> Tensor:
        """Only the genes at these positions."""
        return self.decode(latents)[:, genes]

    def trunk_inputs(self, inputs: Tensor) -> Tensor:
        return inputs

    def means(self, inputs: Tensor, features: Tensor) -> Tensor:
        return self.mean_head(features).to(inputs.dtype)

    def posterior(self, inputs: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Means and log variances, given the inputs and the trunk's features of them."""
        return self.means(inputs, features), self.spread_head(features).to(inputs.dtype).clamp_max(10)

    def infer(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.posterior(inputs, self.trunk(self.trunk_inputs(inputs)))

    def judge(self, trunk_inputs: Tensor, learns: bool) -> Tensor:
        """The discriminator's logits. Unless it `learns`, gradients pass through it and leave it alone."""
        values = trunk_inputs
        for layer in (*self.trunk, self.discriminator_head):
            if isinstance(layer, nn.Linear) and not learns:
                values = nn.functional.linear(values, layer.weight.detach(), layer.bias.detach())
            else:
                values = layer(values)
        return values

    def encode(self, genes: Tensor) -> Tensor:
        return self.infer(self.project(genes))[0]

    def generate(self, n: int, rng: np.random.Generator) -> Tensor:
        """Standardised profiles from the prior. Without their noise, genes would correlate too strongly."""
        latents, noise = (
            torch.from_numpy(rng.standard_normal((n, width), np.float32)).to(self.gene_noise)
            for width in (self.n_latent, len(self.gene_noise))
        )
        return self.decode(latents).addcmul_(noise, self.gene_noise)


class VariationalOnGenes(VariationalAutoencoder):
    """Works on the genes themselves and starts from random weights, as in the paper."""

    def __init__(self, n_genes: int, n_latent: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.n_latent = n_latent
        self._add_layers(n_genes, [n_genes, *hidden], nn.Linear)
        self.output = nn.Linear(hidden[0], n_genes)

    def expand(self, latents: Tensor) -> Tensor:
        return self.decoder(latents)

    def read_out(self, features: Tensor) -> Tensor:
        return self.output(features)

    def measure_noise(self, rows: Tensor, noise: Tensor) -> None:
        """Set `gene_noise` from training `rows`, with standard normal `noise` for their latents."""
        means, log_variances = self.infer(rows)
        errors = self.decode(means.addcmul(noise, (log_variances / 2).exp())) - rows
        self.gene_noise.copy_(errors.square_().mean(0).sqrt())


class VariationalOnAxes(VariationalAutoencoder, AxesNetwork):
    """Works on principal scores, and starts as probabilistic PCA."""

    shrinkage: Tensor  # the part of each unit's variance that its mean carries at the start, as a root

    def __init__(self, n_genes: int, n_axes: int, n_latent: int, hidden: Sequence[int]) -> None:
        super().__init__(n_genes, n_axes, n_latent)
        self.register_buffer("shrinkage", torch.ones(n_latent))
        self._add_layers(n_genes, [n_axes, *hidden], silent_linear)
        self.decoder.append(silent_linear(hidden[0], n_axes))

    def start_as_ppca(self, noise_variance: float, rows: Tensor) -> None:
        """Take the posterior that is best for a linear decoder at this noise, on training `rows`."""
        axes, leading = self.axes[: self.n_latent], self.spreads[: self.n_latent].square()
        variances = noise_variance / (leading + noise_variance)
        outside = torch.addmm(rows, rows @ axes.T, axes, alpha=-1).square_().mean(0)
        self.gene_noise.copy_((outside + (leading * variances) @ axes.square()).sqrt())
        self.spread_head.bias.data.copy_(variances.log())
        self.shrinkage.copy_((1 - variances).sqrt())

    def scales(self) -> dict[str, Tensor]:
        return super().scales() | {
            "input_scales": (self.spreads * self.spreads.mean()).sqrt(),
            "correction_sizes": (self.spreads * self.weakest).sqrt(),
        }

    def project(self, genes: Tensor) -> Tensor:
        return genes @ self.axes.T

    def decode_inputs(self, latents: Tensor) -> Tensor:
        return self.expand(latents)

    def decode_genes(self, latents: Tensor, genes: Tensor) -> Tensor:
        return self.expand(latents) @ self.axes[:, genes]

    def trunk_inputs(self, inputs: Tensor) -> Tensor:
        """Half-way whitened, to a mean square of 1."""
        return inputs / self.input_scales

    def means(self, inputs: Tensor, features: Tensor) -> Tensor:
        means = inputs[:, : self.n_latent] * self.shrinkage + self.mean_head(features) * self.weakest
        return means / self.spreads[: self.n_latent]

    def encode_scores(self, scores: Tensor) -> Tensor:
        return self.infer(scores)[0]

    def expand(self, latents: Tensor) -> Tensor:
        leading = latents * self.spreads[: self.n_latent]
        return self.add_leading(self.decoder(leading / self.typical), leading * self.shrinkage)


def kl_divergence(means: Tensor, log_variances: Tensor) -> Tensor:
    """Each row's KL divergence from the prior, as a mean over latent units."""
    return (means.square() + log_variances.exp() - 1 - log_variances).sum(1) / (2 * means.shape[1])
