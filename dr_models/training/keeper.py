"""Keeping the best and the last state of a run."""

import time
from dataclasses import asdict
from typing import Any

import pytorch_lightning
from torch import Tensor

from dr_models.models.base import EncoderModel
from dr_models.training.folder import RunFolder

_SAVING_SHARE = 0.05  # of the time, at most


class Keeper:
    """Holds the best weights in memory, and writes both checkpoints as often as is cheap."""

    def __init__(self, folder: RunFolder, model: EncoderModel) -> None:
        self._folder, self._model = folder, model
        self._unsaved_best: tuple[dict[str, Tensor], dict[str, Any]] | None = None
        self._saved_at = time.monotonic()
        self._pause = 0.0

    def note_best(self) -> None:
        if self._model.job.ranks.rank == 0:
            weights = {name: weight.detach().clone() for name, weight in self._model.named_parameters()}
            self._unsaved_best = weights, self._position()

    def is_due(self, least_seconds: float = 0) -> bool:
        waited = time.monotonic() - self._saved_at
        return self._model.job.ranks.rank == 0 and waited >= max(self._pause, least_seconds)

    def save(self, optimizer_states: list[dict[str, Any]]) -> None:
        """The best goes first: the last checkpoint's history must never name a best that is not on disk."""
        if self._model.job.ranks.rank > 0:
            return
        start, model = time.monotonic(), self._model
        content: dict[str, Any] = {
            "pytorch-lightning_version": pytorch_lightning.__version__,
            "hyper_parameters": dict(model.hparams),
            "state_dict": model.state_dict(),
            "architecture": model.architecture,
            "details": model.details,
            "genes": model.job.matrix.genes,
            "scaler": model.job.matrix.scaler.state_dict(),
        }
        if self._unsaved_best:
            weights, position = self._unsaved_best
            self._folder.save("best", content | position | {"state_dict": content["state_dict"] | weights})
            self._unsaved_best = None
        self._folder.save("last", content | self._position() | {"optimizer_states": optimizer_states})
        self._saved_at = time.monotonic()
        self._pause = (self._saved_at - start) / _SAVING_SHARE

    def _position(self) -> dict[str, Any]:
        progress = self._model.progress
        return {"epoch": progress.epoch, "global_step": progress.step, "progress": asdict(progress)}
