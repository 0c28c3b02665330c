"""Models that train on principal scores."""

from torch import Tensor

from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.gradient import GradientModel


class AxesModel(GradientModel):
    """Trains an AxesNetwork, whose batches hold scores on its fixed axes instead of genes."""

    starts_from_pca = True

    def start(self, matrix: SplitMatrix) -> None:
        n_genes = len(matrix.genes)
        most = self.plan(n_genes, min(matrix.training.shape))["n_axes"]
        pca = matrix.principal_axes(max(most, self.hparams["n_latent"]))
        network = self.build(self.plan(n_genes, len(pca.axes)))
        network.axes.copy_(pca.axes[: len(network.axes)])
        network.spreads.copy_(pca.variances[: len(network.axes)].sqrt())

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        # Summed over genes, so that gradients stay well above Ranger's eps.
        return super().objective(losses) * self.architecture["n_genes"]

    def changing_state(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if name != "network.axes"}


def count_axes(asked: int | None, n_latent: int, rank: int) -> int:
    return min(max(asked or max(512, 2 * n_latent), n_latent), rank)
