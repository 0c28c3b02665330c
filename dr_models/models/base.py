"""What every model has in common."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from dr_models.compendium.batches import Batch, Batches, GeneExamples, ScoreExamples
from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.networks.base import Network
from dr_models.networks.registry import build_network
from dr_models.numerics.ranks import Ranks

log = logging.getLogger(__name__)

_VALIDATION_BATCH = 1024
_LEAST_GAIN = 5e-4


@dataclass(frozen=True)
class Job:
    """What a run gives its model."""

    matrix: SplitMatrix
    seed: int
    ranks: Ranks
    folder: Path
    may_hold: Callable[[int], bool]  # whether so many bytes may be copied to the device
    stop_if_asked: Callable[[], None]  # all ranks must call it at the same point


@dataclass
class Progress:
    """Where a run stands. Data order and noise follow from it and the seed, so no RNG state is kept."""

    epoch: int = 0  # finished ones
    batch: int = 0  # finished in the current epoch
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # one record a validation

    @property
    def best(self) -> dict[str, float]:
        """The record of the best checkpoint. A gain too small to be more than chance does not count."""
        best = self.history[0]
        for record in self.history:
            if record["validation/score"] < best["validation/score"] * (1 - _LEAST_GAIN):
                best = record
        return best


class EncoderModel(LightningModule):
    """A network, how it starts, and how it is scored. Lower scores are better."""

    # The settings that may change when a run is resumed.
    FREE_ON_RESUME: ClassVar[frozenset[str]] = frozenset()
    NEEDS_PCA: ClassVar[bool] = True  # to start; it counts in the estimate of memory

    network: Network
    architecture: dict[str, Any]
    job: Job

    def __init__(self) -> None:
        super().__init__()
        self.details: dict[str, Any] = {}  # plain values, for the report and the sweep's table
        self.progress = Progress()
        self.optimizer_states: list[dict[str, Any]] = []  # to resume from
        self.validation: dict[str, float] = {}
        self._sums: dict[str, Tensor] = {}

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        """The architecture for training rows of this rank."""
        raise NotImplementedError

    def start(self, job: Job) -> None:
        """Make the network, with the weights that it has before any training step."""
        raise NotImplementedError

    def attach(self, job: Job) -> None:
        """Get ready to validate, and to train, the network that it now has."""
        self.job = job
        self.examples: GeneExamples | ScoreExamples = self.make_examples()

    def count_steps(self, max_epochs: int | None, max_steps: int) -> int | None:
        """How many are left under Lightning's limits, where -1 is none; None if there is no end."""
        return 0

    def has_converged(self) -> bool:
        """Whether to stop early."""
        return False

    def make_examples(self) -> GeneExamples | ScoreExamples:
        return GeneExamples(self.job.matrix)

    def build(self, architecture: dict[str, Any]) -> Any:
        self.architecture, self.network = architecture, build_network(architecture)
        asked = self.hparams.get("n_latent")
        if asked and asked != self.network.n_latent:
            log.warning(
                "The training rows cannot support %d latents: using %d.", asked, self.network.n_latent
            )
            self.details["n_latent_asked"] = asked
        return self.network

    def val_dataloader(self) -> Batches:
        rows = self.job.matrix.indices(Part.VALIDATION)
        return Batches(self.examples, rows, _VALIDATION_BATCH, self.job.ranks)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it was made there

    def validation_step(self, batch: Batch) -> None:
        with torch.autocast(self.device.type, enabled=False):
            for name, total in self.validation_sums(batch).items():
                self._sums[name] = self._sums.get(name, 0) + total.double()

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"mse": batch.squared_error(self.network(batch.inputs))}

    def on_validation_epoch_end(self) -> None:
        sums = {name: float(self.job.ranks.sum(total)) for name, total in self._sums.items()}
        self._sums = {}
        self.validation = self.validation_scores(sums)

    def validation_scores(self, sums: dict[str, float]) -> dict[str, float]:
        matrix = self.job.matrix
        mse = sums["mse"] / int(matrix.n_measured[matrix.indices(Part.VALIDATION)].sum())
        return {"score": mse, "mse": mse}


def supported_latents(asked: int, rank: int) -> int:
    """Past the rank, a model could keep the training rows whole, so it gets half of that."""
    return asked if asked <= rank else max(rank // 2, 1)
