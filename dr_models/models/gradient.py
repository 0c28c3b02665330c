"""Models that learn by gradient descent."""

import operator
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dr_models import checks
from dr_models.compendium.batches import Batch, Batching, GeneExamples, ScoreExamples, training_batch_size
from dr_models.compendium.matrix import SplitMatrix
from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.models.low_precision import weights_cast_together
from dr_models.models.ranger import Ranger
from dr_models.networks.axes import AxesNetwork
from dr_models.networks.base import Network

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "ranger": Ranger,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "radam": partial(torch.optim.RAdam, decoupled_weight_decay=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
_CUDA_GRAPHS = "reduce-overhead"  # as torch.compile calls it
_COMPILE_MODES = {True: "default", "cuda_graphs": _CUDA_GRAPHS}
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class GradientModel(EncoderModel):
    """The base of models that learn by gradient descent. A subclass defines `plan`, and perhaps `losses`.

    Parameters
    ----------
    lr, weight_decay : float
        Of the optimizer.
    optimizer : {"ranger", "adam", "adamw", "radam", "sgd"}
        For any other, override `configure_optimizers`.
    batch_size : int or None
        Counted over all devices. None is 128 to 1,024, by the number of samples.
    patience : int or None
        The fit stops after so many epochs without a better validation score. None never stops it.
    compile : bool or "cuda_graphs"
        Run the losses and their gradients through `torch.compile`; "cuda_graphs" also replays them as
        CUDA graphs on a GPU.
    """

    FREE_ON_RESUME = frozenset({"patience", "compile"})
    CLIP: ClassVar[float | None] = None  # see Ranger
    # Whether `losses` uses each linear layer, and its weights for nothing else; see weights_cast_together.
    CASTS_TOGETHER: ClassVar[bool] = False
    starts_from_pca = False

    def __init__(
        self,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        optimizer: str = "ranger",
        batch_size: int | None = None,
        patience: int | None = 20,
        compile: bool | str = False,
    ) -> None:
        super().__init__()
        self.lr = checks.number("model.lr", lr)
        self.weight_decay = checks.number("model.weight_decay", weight_decay, zero=True)
        self.optimizer_name = checks.choice("model.optimizer", optimizer, OPTIMIZERS)
        self.batch_size = None if batch_size is None else checks.whole("model.batch_size", batch_size)
        self.patience = None if patience is None else checks.whole("model.patience", patience)
        self.compile_mode = _COMPILE_MODES.get(
            checks.choice("model.compile", compile, (False, *_COMPILE_MODES))
        )
        self._compiled_losses: Callable[[Batch], dict[str, Tensor]] | None = None
        self._full_batch = 0  # rows
        self._noise_seed = 0
        self._noise: Tensor | None = None  # of the whole batch
        self._since: float  # the clock at the first step since the means were logged
        self._restart_means()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """This rank's part of each loss of the whole batch. They are logged as `training/<name>`."""
        return {"mse": batch.mse(self.network(batch.inputs))}

    def objective(self, losses: dict[str, Tensor]) -> Tensor:
        """What is minimised: the sum of the losses."""
        return reduce(operator.add, losses.values())

    def normal(self, batch: Batch, width: int) -> Tensor:
        """This step's standard normal noise, which is the same for a row on whichever rank it lands."""
        if self._noise is None or self._noise.shape != (batch.n_rows, width):
            return self._draw(batch.n_rows, width)[batch.share]
        return self._noise[batch.share]

    def noise_width(self) -> int:
        """The width that `losses` asks of `normal`. It is drawn beforehand: seeding cannot be compiled."""
        return 0

    def _draw(self, n_rows: int, width: int) -> Tensor:
        generator = torch.Generator(self.device).manual_seed(self._noise_seed)
        return torch.randn(n_rows, width, generator=generator, device=self.device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters()}]

    def configure_optimizers(self) -> Any:
        own = {"clip": self.CLIP} if self.optimizer_name == "ranger" else {}
        make = OPTIMIZERS[self.optimizer_name]
        return make(self.parameter_groups(), lr=self.lr, weight_decay=self.weight_decay, **own)

    def batching(self, matrix: SplitMatrix, may_hold: Callable[[int], bool]) -> Batching:
        network, least_rows, n_training = self.network, 1, matrix.training.shape[0]
        self._full_batch = min(training_batch_size(self.batch_size, n_training), n_training)
        if any(isinstance(module, _BATCH_NORMS) for module in self.modules()):
            least_rows = 2 * self.ranks.size
            if self._full_batch < least_rows:
                raise UserError(f"BatchNorm needs two rows a device. Raise model.batch_size to {least_rows}.")
        on_axes = isinstance(network, AxesNetwork) and ScoreExamples(
            matrix, network.axes, may_hold, few_shapes=bool(self.compile_mode)
        )
        return Batching(on_axes or GeneExamples(matrix), self.batch_size, self.seed or 0, least_rows, self)

    def memory_needs(self, network: Network, n_training: int, n_genes: int) -> dict[str, int]:
        width = n_genes + sum(len(weight) for weight in network.parameters() if weight.ndim == 1)
        n_rows = min(training_batch_size(self.batch_size, n_training), n_training) // self.trainer.world_size
        needs = {"a batch (lower model.batch_size)": 4 * n_rows * width}
        if self.trainer.strategy.root_device.type == "cuda":
            # Ranger's joined gradients, and the weights and gradients in 16 bits.
            n_copied = 2 * sum(weight.numel() for weight in network.parameters())
            needs["the copies of the weights in a step (lower the layer sizes)"] = n_copied
        return super().memory_needs(network, n_training, n_genes) | needs

    def has_converged(self) -> bool:
        if self.patience is None or not self.progress.history:
            return False
        return self.progress.history[-1]["epoch"] - self.progress.best["epoch"] >= self.patience

    def on_train_start(self) -> None:
        if self.compile_mode == _CUDA_GRAPHS and self.trainer.accumulate_grad_batches > 1:
            raise UserError(
                "model.compile=cuda_graphs would overwrite the gradients that accumulate_grad_batches keeps. "
                "Set model.compile=true, or raise model.batch_size instead."
            )
        if self.compile_mode:
            torch.compiler.reset()  # or a sweep's earlier trials would use up torch's limit on compilations
            self._compiled_losses = torch.compile(self.losses, dynamic=False, mode=self.compile_mode)

    def on_train_end(self) -> None:
        self._compiled_losses = self._noise = None

    def on_train_epoch_start(self) -> None:
        self._restart_means()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Seed this step, so that dropout too resumes exactly; and count it, before any callback saves."""
        progress = self.progress
        seeds = np.random.SeedSequence([self.seed or 0, 1, progress.step]).generate_state(2 + self.ranks.rank)
        self._noise_seed, own_seed = int(seeds[0]), int(seeds[-1])
        (torch.cuda if self.device.type == "cuda" else torch.default_generator).manual_seed(own_seed)
        self._noise = self._draw(batch.n_rows, width) if (width := self.noise_width()) else None
        is_last = batch_idx + 1 == self.trainer.num_training_batches
        progress.step += 1
        progress.epoch, progress.batch = self.trainer.current_epoch + is_last, 0 if is_last else batch_idx + 1
        self._since = self._since or time.monotonic()

    def training_step(self, batch: Batch) -> Tensor:
        losses = self._step_losses(batch)
        self._add_to_means(losses, batch.n_rows)
        loss = self.objective(losses)
        if self.ranks.size > 1:  # DDP averages the ranks' gradients, where these parts need their sum
            loss = loss * self.ranks.size
        if (self.trainer.global_step + 1) % max(self.trainer.log_every_n_steps, 1) == 0:  # type: ignore[attr-defined]
            self.log("training/objective", loss, batch_size=batch.n_rows)
        return loss

    def _step_losses(self, batch: Batch) -> dict[str, Tensor]:
        # An epoch's short last batch is not worth compiling for.
        if self._compiled_losses and batch.n_rows == self._full_batch:
            if self.compile_mode == _CUDA_GRAPHS:
                torch.compiler.cudagraph_mark_step_begin()
            # As a number, the count would be compiled in, and it varies where values are missing.
            n_values = torch.full((), float(batch.n_values), device=self.device)
            return self._compiled_losses(replace(batch, n_values=n_values))
        if not self.CASTS_TOGETHER:
            return self.losses(batch)
        with weights_cast_together(self.network, self.device):
            return self.losses(batch)

    def _add_to_means(self, losses: dict[str, Tensor], n_rows: int) -> None:
        for name in losses:
            if name not in self._losses:
                self._losses[name] = torch.zeros((), device=self.device)
        totals = [self._losses[name] for name in losses]
        torch._foreach_add_(totals, [part.detach().reshape(()) for part in losses.values()], alpha=n_rows)
        self._n_rows += n_rows

    def on_validation_start(self) -> None:
        if self.device.type == "cuda":  # steps that are only queued must not count as done
            torch.cuda.synchronize(self.device)
        self._until = time.monotonic()
        if self.ranks.size > 1:  # each has its own BatchNorm statistics, and the first one's are saved
            weights = dict(self.named_parameters(remove_duplicate=False))
            for name, tensor in self.changing_state().items():
                if name not in weights:
                    self.ranks.broadcast(tensor)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        if not self.trainer.sanity_checking and self.has_converged():
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        self.log_dict(self.training_means(), sync_dist=True)  # of an epoch that was not validated

    def training_means(self) -> dict[str, float]:
        means = {name: float(self.ranks.sum(total)) / self._n_rows for name, total in self._losses.items()}
        if means:
            means["samples_per_second"] = self._n_rows / ((self._until or time.monotonic()) - self._since)
        self._restart_means()
        return {f"training/{name}": value for name, value in means.items()}

    def _restart_means(self) -> None:
        self._losses: dict[str, Tensor] = {}
        self._n_rows, self._since, self._until = 0, 0.0, 0.0
