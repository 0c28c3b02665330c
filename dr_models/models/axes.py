"""Models that train on principal scores."""

from torch import Tensor

from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.gradient import GradientModel
from dr_models.numerics.pca import PrincipalAxes


class AxesModel(GradientModel):
    """Trains an AxesNetwork, whose batches hold scores on its fixed axes instead of genes."""

    CASTS_TOGETHER = True
    starts_from_pca = True

    def start(self, matrix: SplitMatrix) -> None:
        plan = self._first_plan(matrix.training.shape)
        pca = matrix.principal_axes(n_wanted := max(plan["n_axes"], self.hparams["n_latent"] or 0))
        if len(pca.axes) < n_wanted:  # then that is the rank
            plan = self.plan(len(matrix.genes), len(pca.axes))
        network, pca = self.build(plan), self.choose_axes(pca.leading(plan["n_axes"]), matrix)
        network.set_axes(pca.axes, pca.variances.sqrt())

    def choose_axes(self, pca: PrincipalAxes, matrix: SplitMatrix) -> PrincipalAxes:
        """As many orthonormal axes as `pca` has; the first ones start as the latents."""
        return pca

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        # Summed over genes, so that gradients stay well above Ranger's eps.
        return super().objective(losses) * self.architecture["n_genes"]

    def changing_state(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if name != "network.axes"}


def count_axes(asked: int | None, n_latent: int, rank: int) -> int:
    return min(max(asked or max(512, 2 * n_latent), n_latent), rank)
