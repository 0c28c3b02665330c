"""An autoencoder that starts as PCA and learns what PCA cannot."""

from torch import Tensor, nn

from dr_models.networks.axes import AxesNetwork
from dr_models.networks.layers import silent_linear


class GatedCorrection(nn.Module):
    """Linear maps of the values, switched on and off by the context.

    The strongest scores tell tissue and platform, and each of those has directions of its own.
    """

    def __init__(self, n_context: int, n_values: int, n_hidden: int, n_outputs: int) -> None:
        super().__init__()
        self.gate = nn.Linear(n_context, n_hidden)
        self.value = silent_linear(n_values, n_hidden)
        self.output = silent_linear(n_hidden, n_outputs)
        nn.init.constant_(self.value.bias, 0.5)  # so it starts as an ordinary hidden layer

    def forward(self, context: Tensor, values: Tensor) -> Tensor:
        return self.output(nn.functional.gelu(self.gate(context)) * self.value(values))


class ResidualAutoencoder(AxesNetwork):
    """Latents are the leading principal scores plus a correction; so is the reconstruction."""

    def __init__(self, n_genes: int, n_axes: int, n_latent: int, n_hidden: int) -> None:
        super().__init__(n_genes, n_axes, n_latent)
        self.encoder = GatedCorrection(n_latent, n_axes, n_hidden, n_latent)
        self.decoder = GatedCorrection(n_latent, n_latent, n_hidden, n_axes)

    def scales(self) -> dict[str, Tensor]:
        return super().scales() | {
            "input_scales": self.spreads.clamp_min(self.weakest),
            "correction_sizes": (self.spreads.clamp_max(self.weakest) * self.weakest).sqrt(),
        }

    def encode_scores(self, scores: Tensor) -> Tensor:
        leading = scores[:, : self.n_latent]
        correction = self.encoder(leading / self.typical, scores / self.input_scales)
        return leading + correction * self.weakest

    def expand(self, latents: Tensor) -> Tensor:
        correction = self.decoder(latents / self.typical, latents / self.spreads[: self.n_latent])
        return self.add_leading(correction, latents)
