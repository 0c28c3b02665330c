"""Between log2 expression and the standardised, complete rows that networks take."""

from torch import Tensor, nn


class Scaler(nn.Module):
    """Each gene's mean and spread, and the factor model for missing genes; all from training rows."""

    mean: Tensor
    scale: Tensor
    loadings: Tensor
    noise: Tensor
    reference: Tensor | None  # of the quantile step, if rows go through one before they come here

    def __init__(
        self, mean: Tensor, scale: Tensor, loadings: Tensor, noise: Tensor, reference: Tensor | None = None
    ) -> None:
        super().__init__()
        for name, tensor in {"mean": mean, "scale": scale, "loadings": loadings, "noise": noise}.items():
            self.register_buffer(name, tensor)
        self.register_buffer("reference", reference)

    def forward(self, log2: Tensor) -> Tensor:
        return (log2 - self.mean) / self.scale

    def restore(self, standardised: Tensor) -> Tensor:
        return standardised * self.scale + self.mean
