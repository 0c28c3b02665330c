"""Trials of a sweep, and their ranking."""

import json
import logging
import multiprocessing
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout

from dr_models.errors import UserError
from dr_models.files import write_json, write_table
from dr_models.numerics.ranks import Ranks
from dr_models.training.devices import Devices
from dr_models.training.folder import RUNS
from dr_models.training.run import train
from dr_models.training.settings import ChangedRun
from dr_models.training.signals import Stopped

log = logging.getLogger(__name__)

# Scores can be compared only between trials that agree in these.
_GROUP = ["model", "size", "validation_rows"]
_GAIN_GROUP = ["scored_on"]  # gains over the genes compare across models and sizes
_SECONDS_TO_SAVE = 60
_FIGURES = ["best_epoch", "n_credible", "n_single_gene", "explained_variance", "seconds"]


def parallel_trials(accelerator: str, devices: Any) -> int:
    chosen = Devices.from_settings({"accelerator": accelerator, "devices": devices})
    if chosen.accelerator == "cpu" or isinstance(devices, list):
        return 1
    return torch.cuda.device_count() // len(chosen.indices)


def train_or_score(settings: dict[str, Any]) -> dict[str, Any]:
    """Train; and where rank_by names studies, keep them out of training and score the encoder on them."""
    if settings["rank_by"]["studies"] is None and not settings["rank_by"]["only"]:
        return train(settings)
    from dr_models.sweeps.transfer import train_and_score  # the benchmark takes seconds to import

    return train_and_score(settings)


def run_trial(settings: dict[str, Any], number: int, overrides: list[str]) -> float:
    """The trial's validation score, or minus its gain; infinite if it failed, and the sweep goes on."""
    sweep = RUNS / str(settings["name"])
    folder = sweep / str(number)
    folder.mkdir(parents=True, exist_ok=True)
    had_result = (folder / "result.json").exists()
    data = {key: value for key, value in settings["data"].items() if key not in ("stream", "cache")}
    record = {"overrides": overrides, "model": settings["model"]["name"], "validation_rows": json.dumps(data)}
    record["scored_on"] = json.dumps([data["path"], settings["rank_by"]])
    try:
        with _own_devices(sweep, settings["trainer"]) as trainer:
            result = train_or_score(settings | {"name": f"{settings['name']}/{number}", "trainer": trainer})
        record |= result | {"size": settings["model"].get("n_components", result["n_latent"])}
    except ChangedRun as error:
        raise ChangedRun(f"{error} A sweep resumes only with the same trials in the same order.") from error
    except Stopped:
        if multiprocessing.parent_process():  # joblib kills the other trials as soon as one has raised
            for lock in sweep.glob("*/.lock"):
                with suppress(Timeout), FileLock(lock, timeout=_SECONDS_TO_SAVE):
                    pass
        raise
    except Exception as error:
        log.error("Trial %d failed: %s", number, error, exc_info=not isinstance(error, UserError | OSError))
        if not had_result:  # a refused resume leaves the earlier result standing
            write_json(folder / "trial.json", record | {"error": str(error)})
        return float("inf")
    if Ranks.current().rank == 0:
        write_json(folder / "trial.json", record)
    return -result["gains"]["gain"] if "gains" in result else result["validation"]["score"]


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
    table = pd.DataFrame([_row(int(number), records[number]) for number in sorted(records, key=int)])
    if "score" in table:
        group, figure = (_GAIN_GROUP, "gain") if "gain" in table else (_GROUP, "score")
        ranks = table.groupby(group)[figure].rank(method="first", ascending=figure == "score")
        table.insert(0, "rank", ranks.astype("Int64"))
        table = table.sort_values([*group, "rank", "trial"], ignore_index=True)
    varied = [name for name in table if name.startswith("=") and table[name].nunique(dropna=False) > 1]
    hidden = ["validation_rows", *_GAIN_GROUP]
    table = table.drop(columns=[n for n in table if n in hidden or (n[0] == "=" and n not in varied)])
    table = table.rename(columns={name: "model" if name == "=model" else name[1:] for name in varied})
    table = table.loc[:, ~table.columns.duplicated()]
    write_table(sweep / "ranking.tsv", table)
    return table


def _row(number: int, record: dict[str, Any]) -> dict[str, Any]:
    overrides = (override.lstrip("+~").partition("=") for override in record["overrides"])
    return {
        "trial": number,
        **{key: record[key] for key in _GROUP + _GAIN_GROUP if key in record},
        **{f"={key}": value for key, _, value in overrides},
        **record.get("gains", {}),
        **record.get("validation", {}),
        **{key: record[key] for key in (*_FIGURES, "error") if key in record},
    }
