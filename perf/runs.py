"""Inputs and training runs for the speed scripts. They live in perf/work."""

import os
import shutil
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measure import SHARED, WORK
from pytorch_lightning import Callback

from dr_models import CompendiumDataModule, prepare_compendium
from dr_models.cli.settings import compose_settings
from dr_models.data.simulate import Simulation, count_programs
from dr_models.evaluation.run import evaluate_run
from dr_models.models.catalogue import MODELS
from dr_models.training.allocator import ReuseFreedMemory
from dr_models.training.folder import RunFolder
from dr_models.training.run import train

PAPER = 139_786, 19_863
CACHE = WORK / ".dr_models_cache"


class _OnAllCores(Simulation):
    """The same studies, drawn 64 at a time."""

    def write_compendium(self, path: Path, n_samples: int) -> None:
        self._sizes, self._drawn = list(self._study_sizes(n_samples)), {}
        super().write_compendium(path, n_samples)

    def study(self, number: int, n_samples: int) -> np.ndarray:
        if number not in self._drawn:
            numbers = range(len(self._sizes))[number : number + 64]
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                self._drawn = dict(
                    zip(numbers, pool.map(super().study, numbers, self._sizes[number:]), strict=True)
                )
        return self._drawn[number]


def simulated(n_samples: int, n_genes: int) -> Path:
    path = WORK / ("paper.h5" if (n_samples, n_genes) == PAPER else f"simulated-{n_samples}x{n_genes}.h5")
    if not path.exists():
        _OnAllCores(n_genes, count_programs(n_samples, n_genes)).write_compendium(path, n_samples)
    return path


def real() -> Path:
    """All shared studies, on their common genes."""
    path, studies = WORK / "common.h5", SHARED / "data" / "studies"
    if not path.exists():
        prepare_compendium(sorted(studies.glob("*.h5")), path, genes=studies / "common_genes.txt")
    return path


def fresh(name: str) -> RunFolder:
    os.chdir(WORK)
    shutil.rmtree(folder := WORK / "checkpoints" / name, ignore_errors=True)
    return RunFolder(folder)


def run(name: str, data: Path, *overrides: str, callbacks: Sequence[Callback] = ()) -> RunFolder:
    folder = RunFolder(WORK / "checkpoints" / name) if "resume=true" in overrides else fresh(name)
    # The paper's split. perf/transfer.py measures on new studies.
    words = (
        f"name={name}",
        f"data.path={data}",
        "data.split=sample",
        "trainer.enable_progress_bar=false",
        *overrides,
    )
    as_the_command = [ReuseFreedMemory()]
    train(compose_settings("train", *words) | {"callbacks": [*as_the_command, *callbacks]})
    return folder


def evaluate(folder: RunFolder) -> dict[str, Any]:
    return evaluate_run(folder.path, CACHE)


def history(folder: RunFolder) -> list[dict[str, float]]:
    return folder.load("last")["progress"]["history"]


def speed(folder: RunFolder) -> float:
    """Training samples a second, in the median epoch."""
    return statistics.median(record["training/samples_per_second"] for record in history(folder)[1:])


def reopen(folder: RunFolder) -> tuple[Any, CompendiumDataModule]:
    """The run's model, and its data, which are streamed."""
    settings = folder.settings()
    model = MODELS[settings["model"]["name"]].load_from_checkpoint(folder.checkpoint("last"), "cpu")
    data = CompendiumDataModule(**settings["data"])
    data.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    data.batching = model.batching(data.matrix, may_hold=lambda n_bytes: False)
    return model, data
