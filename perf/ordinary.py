"""The peer for training speed: an ordinary Lightning script, around the same network and losses."""

import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_optimizer import Ranger
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dr_models import CompendiumDataModule
from dr_models.compendium.batches import Batch
from dr_models.models.gradient import GradientModel

WARM_UP = 3  # steps


class Profiles(Dataset):
    def __init__(self, path: Path, n_rows: int, mean: Tensor, scale: Tensor) -> None:
        self.path, self.n_rows, self.mean, self.scale = path, n_rows, mean, scale
        self.expression: Any = None

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, row: int) -> Tensor:
        if self.expression is None:
            self.expression = h5py.File(self.path)["expression"]
        return (torch.from_numpy(self.expression[row]) - self.mean) / self.scale


class Script(pl.LightningModule):
    def __init__(self, model: GradientModel) -> None:
        super().__init__()
        self.model = model

    def on_train_batch_start(self, genes: Tensor, index: int) -> None:
        if index == WARM_UP:
            self.began, self.n_rows = now(), 0

    def training_step(self, genes: Tensor, index: int) -> Tensor:
        network = self.model.network
        on_axes = hasattr(network, "axes")

        def squared_error(outputs: Tensor) -> Tensor:
            decoded = network.read_out(outputs) if on_axes else outputs
            return torch.nn.functional.mse_loss(decoded, genes, reduction="sum")

        inputs = genes @ network.axes.T if on_axes else genes
        if index >= WARM_UP:
            self.n_rows += len(genes)
        return self.model.objective(
            self.model.losses(Batch(inputs, squared_error, slice(None), np.arange(len(genes)), genes.numel()))
        )

    def on_train_epoch_end(self) -> None:
        self.speed = self.n_rows / (now() - self.began)

    def configure_optimizers(self) -> Ranger:
        return Ranger(self.parameters(), lr=self.model.lr)


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def samples_per_second(model: GradientModel, data: CompendiumDataModule, n_steps: int) -> float:
    """On a GPU it gets bf16, 12 workers and pinned memory."""
    matrix, on_gpu = data.matrix, torch.cuda.is_available()
    compendium = matrix.survey.compendium
    profiles = Profiles(
        compendium.path, compendium.shape[0], matrix.scaler.mean.cpu(), matrix.scaler.scale.cpu()
    )
    size = data.train_dataloader().size
    sampler = torch.utils.data.RandomSampler(profiles, True, (n_steps + WARM_UP) * size)
    loader = DataLoader(profiles, size, sampler=sampler, num_workers=12 * on_gpu, pin_memory=on_gpu)
    script = Script(model)
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    pl.Trainer(max_epochs=1, devices=1, precision="bf16-mixed" if on_gpu else "32-true", **quiet).fit(
        script, loader
    )
    return script.speed
