"""Models that learn by gradient descent."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from dr_models import checks
from dr_models.compendium.batches import Batch, Batches, ScoreExamples
from dr_models.compendium.splits import Part
from dr_models.models.base import EncoderModel, Job
from dr_models.models.ranger import Ranger
from dr_models.networks.axes import AxesNetwork


class GradientModel(EncoderModel):
    FREE_ON_RESUME = frozenset({"patience"})
    CLIP: ClassVar[float | None] = None  # see Ranger

    def __init__(self, lr: float, weight_decay: float, batch_size: int | None, patience: int) -> None:
        super().__init__()
        self.lr = checks.number("model.lr", lr)
        self.weight_decay = checks.number("model.weight_decay", weight_decay, zero=True)
        self.patience = checks.whole("model.patience", patience)
        self._batch_size = None if batch_size is None else checks.whole("model.batch_size", batch_size)

    def batch_size(self, n_training: int) -> int:
        """Over all ranks. Left open, it is the largest of 128 to 1,024 that leaves 80 steps an epoch."""
        return self._batch_size or max([128, *(size for size in (256, 512, 1024) if n_training >= 80 * size)])

    def count_steps(self, max_epochs: int | None, max_steps: int) -> int | None:
        n_training = self.job.matrix.training.shape[0]
        an_epoch, progress = -(-n_training // self.batch_size(n_training)), self.progress
        limits = [max_steps - progress.step] if max_steps != -1 else []
        if max_epochs is not None and max_epochs != -1:
            limits.append((max_epochs - progress.epoch) * an_epoch - progress.batch)
        return max(min(limits), 0) if limits else None

    def has_converged(self) -> bool:
        history = self.progress.history
        return bool(history) and history[-1]["epoch"] - self.progress.best["epoch"] >= self.patience

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """This rank's part of each loss of the whole batch."""
        raise NotImplementedError

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        return losses["mse"]

    def training_step(self, batch: Batch) -> dict[str, Any]:
        losses = self.losses(batch)
        # DDP averages the ranks' gradients, where these parts need their sum.
        loss = self.objective(losses) * self.job.ranks.size
        return {"loss": loss, "parts": {name: part.detach() for name, part in losses.items()}}

    def normal(self, batch: Batch, width: int) -> Tensor:
        """This step's noise, which is the same for a row on whichever rank it lands."""
        seed = np.random.SeedSequence([self.job.seed, 1, self.progress.step]).generate_state(1)[0]
        generator = torch.Generator(self.device).manual_seed(int(seed))
        return torch.randn(batch.n_rows, width, generator=generator, device=self.device)[batch.share]

    def train_dataloader(self) -> Batches:
        rng = np.random.default_rng([self.job.seed, 0, self.progress.epoch])
        order = rng.permutation(self.job.matrix.indices(Part.TRAINING))
        size = self.batch_size(len(order))
        return Batches(self.examples, order[self.progress.batch * size :], size, self.job.ranks)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.network.parameters()}]

    def configure_optimizers(self) -> Ranger:
        optimizer = Ranger(self.parameter_groups(), self.lr, self.weight_decay, self.CLIP)
        if self.optimizer_states:
            optimizer.load_state_dict(self.optimizer_states.pop())
        return optimizer


class AxesModel(GradientModel):
    """Trains an AxesNetwork on stored scores."""

    network: AxesNetwork

    def start(self, job: Job) -> None:
        n_genes = len(job.matrix.genes)
        most = self.plan(n_genes, min(job.matrix.training.shape))["n_axes"]
        pca = job.matrix.principal_axes(max(most, self.hparams["n_latent"]))
        network = self.build(self.plan(n_genes, len(pca.axes)))
        network.axes.copy_(pca.axes[: len(network.axes)])
        network.spreads.copy_(pca.variances[: len(network.axes)].sqrt())

    def make_examples(self) -> ScoreExamples:
        return ScoreExamples(self.job.matrix, self.network.axes, self.job.may_hold)

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        # Summed over genes, so that gradients stay well above Ranger's eps.
        return losses["mse"] * self.network.axes.shape[1]


def count_axes(asked: int | None, n_latent: int, rank: int) -> int:
    return min(max(asked or max(512, 2 * n_latent), n_latent), rank)
