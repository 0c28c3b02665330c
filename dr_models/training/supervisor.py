"""Watching a fit: progress, logs, the best weights, early stopping, divergence and requests to stop."""

import logging
import math
import time
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from dr_models.compendium.batches import Batch
from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.training.keeper import Keeper
from dr_models.training.signals import Stopped, StopRequest

log = logging.getLogger(__name__)

_DIVERGED = 100  # times the first score, or times the score of predicting the mean
_SECONDS_IN_EPOCH = 60  # the least time between checkpoints within an epoch


class Supervisor(Callback):
    def __init__(
        self,
        model: EncoderModel,
        keeper: Keeper,
        request: StopRequest,
        board: SummaryWriter | None,
        bar: tqdm,
    ) -> None:
        self.model, self.keeper, self.request, self.board, self.bar = model, keeper, request, board, bar
        self._restart_count()

    def _restart_count(self) -> None:
        self._losses: dict[str, Tensor] = {}
        self._n_rows, self._since, self._speed = 0, time.monotonic(), 0.0

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._restart_count()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, index: int
    ) -> None:
        progress = self.model.progress
        progress.step += 1
        progress.batch += 1
        self._n_rows += batch.n_rows
        for name, part in outputs["parts"].items():
            self._losses[name] = part * batch.n_rows + self._losses.get(name, 0)
        self.bar.update()
        if index + 1 == trainer.num_training_batches:  # it is saved once validated
            progress.epoch, progress.batch = progress.epoch + 1, 0
        else:
            self._save_or_stop(trainer, _SECONDS_IN_EPOCH)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._losses = {name: self.model.job.ranks.sum(total).cpu() for name, total in self._losses.items()}
        self._speed = self._n_rows / (time.monotonic() - self._since)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        progress, scores = self.model.progress, self.model.validation
        first = progress.history[0]["validation/score"] if progress.history else math.inf
        if not scores["score"] < _DIVERGED * max(first, 1):
            raise self._diverged()
        record = {f"validation/{name}": value for name, value in scores.items()}
        record |= {f"training/{name}": float(total) / self._n_rows for name, total in self._losses.items()}
        if self._n_rows:
            record["training/samples_per_second"] = self._speed
        if self.board:
            for name, value in record.items():
                self.board.add_scalar(name, value, progress.step)
        progress.history.append({"epoch": progress.epoch, "step": progress.step, **record})
        if progress.best is progress.history[-1]:
            self.keeper.note_best()
        self.bar.set_postfix_str(
            f"epoch {progress.epoch}, validation MSE {scores['mse']:.4f}, {self._speed:,.0f} samples/s", False
        )
        self._restart_count()
        trainer.should_stop |= self.model.has_converged()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save_or_stop(trainer, 0)

    def save(self, trainer: Trainer) -> None:
        if not all(torch.isfinite(weight.sum()) for weight in self.model.parameters()):
            raise self._diverged()
        self.keeper.save([optimizer.state_dict() for optimizer in trainer.optimizers])
        if self.board:
            self.board.flush()

    def _save_or_stop(self, trainer: Trainer, least_seconds: float) -> None:
        number = self.request.agreed(self.model.job.ranks, self.model.device)
        if number or self.keeper.is_due(least_seconds):
            self.save(trainer)
        if number:
            self.bar.close()
            log.info("Stopped and saved at step %d. Continue with resume=true.", self.model.progress.step)
            trainer.strategy.barrier()  # a launcher may kill all ranks once the first has left
            raise Stopped(number)

    def _diverged(self) -> UserError:
        return UserError(
            f"The loss diverged by step {self.model.progress.step}. Earlier checkpoints are intact. "
            "Start a run under a new name, with a lower model.lr."
        )
