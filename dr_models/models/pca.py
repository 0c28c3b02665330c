"""PCA, the yardstick for the other models."""

from typing import Any

from dr_models import checks
from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.base import supported_latents
from dr_models.models.direct import DirectModel


class PCAModel(DirectModel):
    """PCA of the standardised genes, as a LightningModule.

    Parameters
    ----------
    n_latent : int
        If the rank of the training rows is lower, half of that rank is used.
    """

    def __init__(self, n_latent: int = 1024) -> None:
        super().__init__()
        self.n_latent = checks.whole("model.n_latent", n_latent)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        return {"name": "orthogonal", "n_genes": n_genes, "n_latent": supported_latents(self.n_latent, rank)}

    def start(self, matrix: SplitMatrix) -> None:
        pca = matrix.principal_axes(self.n_latent)
        network = self.build(self.plan(len(matrix.genes), len(pca.axes)))
        network.axes.copy_(pca.axes[: network.n_latent])
        self.details["explained_variance"] = (
            float(pca.variances[: network.n_latent].sum()) / pca.total_variance
        )
