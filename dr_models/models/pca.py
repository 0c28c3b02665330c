"""PCA, the yardstick for the other models."""

from typing import Any

from dr_models import checks
from dr_models.models.base import EncoderModel, Job, supported_latents


class PcaModel(EncoderModel):
    def __init__(self, n_latent: int) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.n_latent = checks.whole("model.n_latent", n_latent)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        return {"name": "orthogonal", "n_genes": n_genes, "n_latent": supported_latents(self.n_latent, rank)}

    def start(self, job: Job) -> None:
        pca = job.matrix.principal_axes(self.n_latent)
        network = self.build(self.plan(len(job.matrix.genes), len(pca.axes)))
        network.axes.copy_(pca.axes[: network.n_latent])
        self.details["explained_variance"] = (
            float(pca.variances[: network.n_latent].sum()) / pca.total_variance
        )
