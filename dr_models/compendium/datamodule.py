"""The LightningDataModule."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from dr_models import checks
from dr_models.compendium.batches import Batches, Batching, GeneExamples, TrainingBatches
from dr_models.compendium.matrix import GeneScaling, SplitMatrix
from dr_models.compendium.settings import DataSettings
from dr_models.compendium.source import as_compendium
from dr_models.compendium.splits import Part, described_samples, split_samples
from dr_models.compendium.survey import Survey, survey
from dr_models.numerics.ranks import ALONE, Ranks
from dr_models.storage.cache import Cache

_HELD_OUT_BATCH = 1024


class CompendiumDataModule(LightningDataModule):
    """Expression data for a Lightning Trainer: split without leaks, standardised, and filled in.

    Parameters
    ----------
    data : path, DataFrame, AnnData or None
        A compendium, or anything that `load_study` takes or returns. None is the built-in simulated one.
    split : {"auto", "sample", "study"}
        What is held out; "auto" holds out whole studies where there are enough. A patient's samples and the
        copies of a sample always stay together.
    validation, test : float
        The shares of the samples that are held out. Both are 0 for a final fit on all samples.
    seed : int
        Of the split.
    exclude_studies : list of str
        Kept out altogether, with their copies and patients in other studies.
    quantiles : bool
        Give every sample the same distribution of values, here and in the exported encoder.
    stream : bool or "auto"
        Whether to read rows from the file as needed, or copy them to the device.
    cache : path
        A folder for what fits have in common, such as the scaling and the PCA.
    """

    def __init__(self, data: object = None, **settings: Any) -> None:
        super().__init__()
        self.settings = checks.typed(DataSettings, settings, "data.")
        self.cache = Cache(self.settings.cache)
        self.device = torch.device("cpu")
        self.batching: Batching | None = None  # a model sets its own
        self._data = self.settings.path if data is None else data
        self._scaling: GeneScaling | None = None

    @cached_property
    def survey(self) -> Survey:
        return survey(as_compendium(self._data, self.cache), self.cache)

    @cached_property
    def parts(self) -> np.ndarray:
        """Each sample's Part. A run that has a split already assigns it."""
        return self.split()

    @cached_property
    def matrix(self) -> SplitMatrix:
        return SplitMatrix(
            self.survey, self.parts, self.cache, self.device, self._scaling, self.settings.quantiles
        )

    @property
    def ranks(self) -> Ranks:
        trainer = self.trainer
        return Ranks(trainer.global_rank, trainer.world_size, trainer.num_devices) if trainer else ALONE

    def split(self, seen: np.ndarray | None = None) -> np.ndarray:
        """A new split, in which the samples that some weights have already `seen` are not held out."""
        settings = self.settings
        return split_samples(
            described_samples(self.survey.compendium),
            self.survey.first_copy,
            by=settings.split,
            shares=(settings.validation, settings.test),
            exclude_studies=settings.exclude_studies,
            seed=settings.seed,
            seen=seen,
        )

    def use_scaling(self, scaling: GeneScaling | None) -> None:
        """Take the genes and scaling of an earlier fit, instead of those of the training rows."""
        self._scaling, self.batching = scaling, None
        vars(self).pop("matrix", None)

    def setup(self, stage: str = "fit") -> None:
        if self.trainer and self.trainer.strategy.root_device != self.device:
            self.device = self.trainer.strategy.root_device
            self.use_scaling(self._scaling)
        # Callbacks are set up before the model is, and those such as WeightAveraging need its network.
        if prepare := getattr(self.trainer and self.trainer.lightning_module, "prepare", None):
            prepare(self)

    def train_dataloader(self) -> Batches:
        batching, rows = self._batching(), self.matrix.indices(Part.TRAINING)
        return TrainingBatches(batching, rows, self.ranks, self._position)

    def val_dataloader(self) -> Batches:
        return self._in_order(self.matrix.validation_rows())

    def test_dataloader(self) -> Batches:
        return self._in_order(self.matrix.indices(Part.TEST))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it was made there

    def _batching(self) -> Batching:
        return self.batching or Batching(GeneExamples(self.matrix), seed=self.settings.seed)

    def _in_order(self, rows: np.ndarray) -> Batches:
        return Batches(self._batching().examples, rows, _HELD_OUT_BATCH, self.ranks)

    def _position(self) -> tuple[int, int]:
        return (self.trainer.current_epoch, self.trainer.fit_loop.batch_idx + 1) if self.trainer else (0, 0)
