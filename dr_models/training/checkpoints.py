"""Keeping the best and the last state of a run, and saving when it is asked to stop."""

import logging
import time
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from dr_models.models.base import EncoderModel
from dr_models.models.checkpoint import write_checkpoint
from dr_models.training.folder import RunFolder
from dr_models.training.monitor import Diverged
from dr_models.training.signals import Stopped, StopRequest

log = logging.getLogger(__name__)

_SAVING_SHARE = 0.05  # of the time, at most
_SECONDS_IN_EPOCH = 60  # the least time between checkpoints within an epoch
_SECONDS_BETWEEN_VOTES = 1.0  # in a vote, each rank waits for its device and for the others


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer makes a copy in memory, and drafts the file in another folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(Path(path), checkpoint)


class RunCheckpoints(Checkpoint):
    """Writes best.ckpt and last.ckpt as often as is cheap; until then the best weights wait in memory.

    ModelCheckpoint would write at every gain, which takes longer than a short epoch.
    """

    def __init__(self, folder: RunFolder, request: StopRequest) -> None:
        self._folder, self._request = folder, request
        self._unsaved_best: dict[str, Any] | None = None
        self._saved_at, self._pause = time.monotonic(), 0.0
        self._voted_at, self._voted_step, self._steps_between_votes = time.monotonic(), 0, 1

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self._voted_at, self._voted_step = time.monotonic(), model.progress.step

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        progress = model.progress
        if trainer.is_global_zero and not trainer.sanity_checking and progress.best is progress.history[-1]:
            self._unsaved_best = best = {
                "pytorch-lightning_version": pytorch_lightning.__version__,
                "hyper_parameters": dict(model.hparams),
                "epoch": progress.epoch,
                "global_step": trainer.global_step,
                "state_dict": {name: tensor.clone() for name, tensor in model.changing_state().items()},
            }
            model.on_save_checkpoint(best)

    def on_train_batch_start(self, trainer: Trainer, model: Any, batch: Any, batch_idx: int) -> None:
        is_vote_due = model.progress.step - self._voted_step >= self._steps_between_votes
        no_gradient_waits = batch_idx % trainer.accumulate_grad_batches == 0
        if is_vote_due and batch_idx and no_gradient_waits:
            self._save_or_stop(trainer, model, _SECONDS_IN_EPOCH)

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        self._save_or_stop(trainer, model, 0)

    def on_save_checkpoint(self, trainer: Trainer, model: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["epoch"] = model.progress.epoch
        checkpoint["callbacks"].pop("Timer", None)  # trainer.max_time limits each job, not their sum

    def save(self, trainer: Trainer, model: EncoderModel) -> None:
        """The best goes first: the last checkpoint's history must never name a best that is not on disk."""
        start = time.monotonic()
        if not all(torch.isfinite(weight.sum()) for weight in model.parameters()):
            raise Diverged(model.progress.step)
        if best := self._unsaved_best:
            state = model.state_dict() | best["state_dict"]
            write_checkpoint(self._folder.checkpoint("best"), best | {"state_dict": state})
            self._unsaved_best = None
        # This ends with a barrier, so no rank exits before the first has saved.
        trainer.save_checkpoint(self._folder.checkpoint("last"), weights_only=False)
        self._saved_at = time.monotonic()
        self._pause = (self._saved_at - start) / _SAVING_SHARE

    def _save_or_stop(self, trainer: Trainer, model: EncoderModel, least_seconds: float) -> None:
        """The ranks vote on that, and on the step of their next vote, since their clocks differ."""
        is_due = time.monotonic() - self._saved_at >= max(self._pause, least_seconds)
        votes = [self._request.number, is_due, self._proposed_steps(model)]
        number, must_save, self._steps_between_votes = model.ranks.highest(votes, model.device)
        self._voted_at, self._voted_step = time.monotonic(), model.progress.step
        if number or must_save:
            self.save(trainer, model)
        if number:
            log.info("Stopped and saved at step %d. Continue with resume=true.", model.progress.step)
            raise Stopped(number)

    def _proposed_steps(self, model: EncoderModel) -> int:
        """Until the next vote. One process has nobody to wait for, so it looks at every step."""
        if model.ranks.size == 1:
            return 1
        n_steps, seconds = model.progress.step - self._voted_step, time.monotonic() - self._voted_at
        # A few steps may only have been queued on the device, so their pace is trusted only so far.
        most = 4 * self._steps_between_votes
        return max(round(min(n_steps * _SECONDS_BETWEEN_VOTES / max(seconds, 1e-9), most, 10_000)), 1)
