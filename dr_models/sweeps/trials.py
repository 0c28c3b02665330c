"""Running one trial of a sweep."""

import json
import logging
import multiprocessing
import os
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from filelock import FileLock, Timeout

from dr_models.errors import UserError
from dr_models.numerics.ranks import Ranks
from dr_models.storage.files import write_json
from dr_models.training.cluster import is_launched_rank
from dr_models.training.components import TARGET
from dr_models.training.devices import Devices
from dr_models.training.folder import RUNS
from dr_models.training.launch import launch
from dr_models.training.run import train
from dr_models.training.settings import ChangedRun, Result, TrainSettings
from dr_models.training.signals import Stopped
from dr_models.training.trainer import TrainerSettings

log = logging.getLogger(__name__)

_SECONDS_TO_SAVE = 60


def parallel_trials(accelerator: str, devices: Any) -> int:
    chosen = Devices.choose(accelerator, devices)
    if chosen.accelerator == "cpu" or isinstance(devices, list) or is_launched_rank():
        return 1
    return torch.cuda.device_count() // len(chosen.indices)


def run_trial(config: Mapping[str, Any], number: int, overrides: list[str]) -> float:
    """The trial's validation score, or minus its gain; infinite if it failed, and the sweep goes on."""
    return _of_first_rank(_run_trial(config, number, overrides))


def _run_trial(config: Mapping[str, Any], number: int, overrides: list[str]) -> float:
    sweep = RUNS / str(config["name"])
    folder = sweep / str(number)
    folder.mkdir(parents=True, exist_ok=True)
    data = {key: value for key, value in config["data"].items() if key not in ("stream", "cache")}
    record = {
        "overrides": overrides,
        "model": config["model"].get("name"),
        "validation_rows": json.dumps(data),
    }
    record["scored_on"] = json.dumps(
        [data["path"], {k: v for k, v in config["rank_by"].items() if k != TARGET}]
    )
    # Unlike Slurm, submitit's local executor does not tell a job that it has run before.
    resume = config["resume"] or os.environ.get("SUBMITIT_EXECUTOR") == "local"
    try:
        settings = TrainSettings.from_mapping(
            {**config, "name": f"{config['name']}/{number}", "resume": resume}
        )
        with _own_devices(sweep, settings.trainer) as trainer:
            result = _train(replace(settings, trainer=trainer))
        record |= result | {"size": settings.model.arguments.get("n_components", result["n_latent"])}
    except ChangedRun as error:
        raise ChangedRun(f"{error} A sweep resumes only with the same trials in the same order.") from error
    except Stopped:
        if multiprocessing.parent_process():  # joblib kills the other trials as soon as one has raised
            for lock in sweep.glob("*/.lock"):
                with suppress(Timeout), FileLock(lock, timeout=_SECONDS_TO_SAVE):
                    pass
        raise
    except Exception as error:
        return record_failure(folder, record, error)
    if Ranks.current().rank == 0:
        write_json(folder / "trial.json", record)
    return -result["gains"]["gain"] if "gains" in result else result["validation"]["score"]


def record_failure(folder: Path, record: Mapping[str, Any], error: Exception) -> float:
    """Gives a failed trial's score. An earlier result stands, as after a refused resume."""
    is_expected, file = isinstance(error, UserError | OSError), folder / "trial.json"
    log.error("Trial %s failed: %s", folder.name, error, exc_info=not is_expected)
    if Ranks.current().rank == 0 and (not file.exists() or "error" in json.loads(file.read_bytes())):
        write_json(file, {**record, "error": str(error)})
    return float("inf")


def _train(settings: TrainSettings) -> Result:
    """joblib ends all trials if a worker is killed, as for lack of memory. So its child does the work."""
    devices = settings.trainer.choose_devices()
    if multiprocessing.parent_process() and devices.n_ranks == 1:
        return launch(train, settings, devices)
    return train(settings)


def _of_first_rank(score: float) -> float:
    """Under srun or torchrun each rank runs the sweep, and must come to the same next trial.

    The first alone scores by `rank_by`, which may take longer than training's own exchanges wait.
    """
    if (ranks := Ranks.current()).size == 1:
        return score
    patient = dist.new_group(backend="gloo", timeout=timedelta(days=7) if ranks.rank else None)
    dist.broadcast(shared := torch.tensor(score, dtype=torch.float64), 0, patient)
    dist.destroy_process_group(patient)
    return shared.item()


@contextmanager
def _own_devices(sweep: Path, trainer: TrainerSettings) -> Iterator[TrainerSettings]:
    """The trainer's settings, with GPUs that no other trial of this sweep is using."""
    n_slots = parallel_trials(trainer.accelerator, trainer.devices)
    if n_slots == 1:
        yield trainer
        return
    size = len(trainer.choose_devices().indices)
    for slot in cycle(range(n_slots)):
        try:
            lock = FileLock(sweep / f".{platform.node()}-{slot}.lock").acquire(blocking=False)
        except Timeout:
            time.sleep(0.1)
            continue
        with lock:
            yield replace(trainer, devices=list(range(slot * size, (slot + 1) * size)))
        return
