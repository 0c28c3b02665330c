"""What `dr-models train` needs from Hydra: names, trials, and the end of a sweep."""

import logging
import os
import secrets
import shlex
import sys
import time
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dr_models.cli.main import show_log
from dr_models.sweeps.trials import parallel_trials, rank_trials, run_trial, train_or_score
from dr_models.training.folder import RUNS, RunFolder
from dr_models.training.signals import pass_signals_on

log = logging.getLogger(__name__)


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("parallel_trials", parallel_trials, replace=True)


def with_earlier_overrides(arguments: list[str]) -> list[str]:
    """Make up a name, once; or for a resumed run, repeat the settings that are not given again."""
    given = {_key(argument): argument.partition("=")[2] for argument in arguments}
    if "name" not in given:
        name = f"run-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        return _inserted(arguments, [f"name={name}"])
    folder = RunFolder(RUNS / given["name"].strip("'\""))
    if given.get("resume", "").lower() != "true" or not (folder.path / "config.yaml").is_file():
        return arguments
    earlier = folder.settings()
    repeated = [
        override for override in earlier.get("overrides", []) if _key(override) not in {*given, "sweep"}
    ]
    if earlier["data"]["path"] and "data.path" not in given:  # it may have been a relative one
        repeated.append(f"data.path='{earlier['data']['path']}'")
    if "data.split" not in given:  # a sweep's config may have set it
        repeated.append(f"data.split={earlier['data']['split']}")
    if "model" in given and given["model"] != earlier["model"]["name"]:
        repeated = [override for override in repeated if not _key(override).startswith("model.")]
    return _inserted(arguments, repeated)


def _key(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def _inserted(arguments: list[str], overrides: list[str]) -> list[str]:
    """Hydra takes its overrides only in one unbroken row."""
    first = next((place for place, argument in enumerate(arguments) if "=" in argument), 0)
    return [*arguments[:first], *overrides, *arguments[first:]]


def train_task(settings: dict[str, Any]) -> float:
    show_log()  # a trial may be in a new process
    hydra = HydraConfig.get()
    settings["overrides"] = overrides = list(hydra.overrides.task)
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        settings["resume"] = True
    if hydra.mode == RunMode.MULTIRUN:
        return run_trial(settings, int(hydra.job.num), overrides)
    return train_or_score(settings)["validation"]["score"]


class SweepCallback(Callback):
    """Hydra turns a callback's exceptions into warnings, so these exit instead."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        folder = RunFolder(RUNS / str(config.name))
        if folder.has_work or (folder.is_sweep and not config.resume):
            sys.exit(
                f"Error: {folder.path} already exists. Choose another name, or continue it with resume=true."
            )
        if OmegaConf.select(config, "hydra.launcher.n_jobs", default=1) != 1:
            pass_signals_on()

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        sweep = RUNS / str(config.name)
        if not any(sweep.glob("*/trial.json")):
            return
        table = rank_trials(sweep)
        print(
            table.drop(columns="error", errors="ignore").to_string(
                index=False, na_rep="", float_format="{:.4g}".format
            )
        )
        if "rank" not in table:
            sys.exit(f"Error: every trial failed. The first: {table['error'].iloc[0]}")
        winners = [sweep / str(trial) for trial in table.loc[table["rank"].eq(1).fillna(False), "trial"]]
        if "gain" in table:
            print(f"\nTrials are ranked by their gain in MCC over the genes; see {sweep / 'ranking.tsv'}.")
            print("The best gain is optimistic. Confirm it with `dr-models benchmark` on other studies:")
            print("\n".join(f"  {run / 'encoder'}" for run in winners))
        else:
            print(f"\nTrials are ranked on validation data, within each size; see {sweep / 'ranking.tsv'}.")
            print("Evaluate and export the best of each:")
            print("\n".join(f"  dr-models evaluate {shlex.quote(f'run={run}')}" for run in winners))
