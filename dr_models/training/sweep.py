"""Trials of a sweep, and their ranking."""

import json
import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout

from dr_models.errors import UserError
from dr_models.files import write_json, write_table
from dr_models.training.devices import Devices
from dr_models.training.folder import RUNS
from dr_models.training.run import train

log = logging.getLogger(__name__)

# Scores can be compared only between trials that agree in these.
_GROUP = ["model", "size", "validation_rows"]
_FIGURES = ["best_epoch", "n_credible", "n_single_gene", "explained_variance", "seconds"]


def parallel_trials(accelerator: str, devices: Any) -> int:
    chosen = Devices.from_settings({"accelerator": accelerator, "devices": devices})
    if chosen.accelerator == "cpu" or isinstance(devices, list):
        return 1
    return torch.cuda.device_count() // len(chosen.indices)


def run_trial(settings: dict[str, Any], number: int, overrides: list[str]) -> float:
    """The trial's validation score; infinite if it failed, which does not end the sweep."""
    sweep = RUNS / str(settings["name"])
    folder = sweep / str(number)
    folder.mkdir(parents=True, exist_ok=True)
    data = {key: value for key, value in settings["data"].items() if key not in ("stream", "cache")}
    record = {"overrides": overrides, "model": settings["model"]["name"], "validation_rows": json.dumps(data)}
    try:
        with _own_devices(sweep, settings["trainer"]) as trainer:
            result = train(settings | {"name": f"{settings['name']}/{number}", "trainer": trainer})
        record |= result | {"size": settings["model"].get("n_components", result["n_latent"])}
    except Exception as error:
        log.error("Trial %d failed: %s", number, error, exc_info=not isinstance(error, UserError | OSError))
        if not (folder / "result.json").exists():  # a refused resume leaves the earlier result standing
            write_json(folder / "trial.json", record | {"error": str(error)})
        return float("inf")
    write_json(folder / "trial.json", record)
    return result["validation"]["score"]


@contextmanager
def _own_devices(sweep: Path, trainer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The trainer's settings, with GPUs that no other trial of this sweep is using."""
    n_slots = parallel_trials(trainer["accelerator"], trainer["devices"])
    if n_slots == 1:
        yield trainer
        return
    size = len(Devices.from_settings(trainer).indices)
    for slot in cycle(range(n_slots)):
        try:
            lock = FileLock(sweep / f".{platform.node()}-{slot}.lock").acquire(blocking=False)
        except Timeout:
            time.sleep(0.1)
            continue
        with lock:
            yield trainer | {"devices": list(range(slot * size, (slot + 1) * size))}
        return


def rank_trials(sweep: Path) -> pd.DataFrame:
    """Write and return the table of trials, best first among those that can be compared."""
    records = {path.parent.name: json.loads(path.read_bytes()) for path in sweep.glob("*/trial.json")}
    table = pd.DataFrame([_row(int(number), record) for number, record in records.items()])
    if "score" in table:
        table.insert(0, "rank", table.groupby(_GROUP)["score"].rank(method="min").astype("Int64"))
        table = table.sort_values([*_GROUP, "rank", "trial"], ignore_index=True)
    varied = [name for name in table if name.startswith("=") and table[name].nunique(dropna=False) > 1]
    table = table.drop(
        columns=[n for n in table if n == "validation_rows" or (n[0] == "=" and n not in varied)]
    )
    table = table.rename(columns={name: "model" if name == "=model" else name[1:] for name in varied})
    table = table.loc[:, ~table.columns.duplicated()]
    write_table(sweep / "ranking.tsv", table)
    return table


def _row(number: int, record: dict[str, Any]) -> dict[str, Any]:
    overrides = (override.lstrip("+~").partition("=") for override in record["overrides"])
    return {
        "trial": number,
        **{key: record[key] for key in _GROUP if key in record},
        **{f"={key}": value for key, _, value in overrides},
        **record.get("validation", {}),
        **{key: record[key] for key in (*_FIGURES, "error") if key in record},
    }
