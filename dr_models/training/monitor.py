"""Watching a run: stopping it if it diverges, and telling a log file how it goes."""

import logging
import time
from typing import Any

from pytorch_lightning import Callback, Trainer

from dr_models.errors import UserError

log = logging.getLogger(__name__)

_DIVERGED = 100  # times the first score, or times the score of predicting the mean
_SECONDS_BETWEEN_LINES = 10


class Diverged(UserError):
    def __init__(self, step: int) -> None:
        self.step = step

    def __str__(self) -> str:
        return (
            f"The loss diverged by step {self.step}. Earlier checkpoints are intact. "
            "Start a run under a new name, with a lower model.lr."
        )


class StopOnDivergence(Callback):
    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        scores = [record["validation/score"] for record in model.progress.history]
        if scores and not scores[-1] < _DIVERGED * max(scores[0], 1):
            raise Diverged(model.progress.step)


class ProgressLines(Callback):
    """In place of the progress bar, where the output goes to a file."""

    _shown_at = -float("inf")

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at, last = time.monotonic(), model.progress.history[-1]
            figures = last["epoch"], last["validation/mse"], last.get("training/samples_per_second", 0)
            log.info("Epoch %d: validation MSE %.4f, %.0f samples/s.", *figures)
