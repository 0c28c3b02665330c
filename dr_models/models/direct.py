"""Models that need no gradient descent."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dr_models.compendium.batches import Batch
from dr_models.models.base import EncoderModel


class DirectModel(EncoderModel):
    """A model that `start` computes from the data, with no gradient steps.

    A fit then takes one empty step, since Lightning validates and saves only after a step.
    """

    def __init__(self) -> None:
        super().__init__()
        self.placeholder = torch.nn.Parameter(torch.zeros(()))  # optimizers and DDP need a parameter
        self.work_folder: Path | None = None  # for steps worth keeping if the job is killed
        self.stop_if_asked: Callable[[], None] | None = None  # all ranks must call it at the same point

    def training_step(self, batch: Batch) -> Tensor:
        return self.placeholder * 0

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.trainer.should_stop = True

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.placeholder])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        checkpoint["state_dict"].setdefault("placeholder", self.placeholder.data)  # format 1 has none
