"""What Hydra calls for `dr-models train`: a run or a trial, and the start and end of a sweep."""

import os
import sys
from typing import Any

import pytorch_lightning as pl
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dr_models.cli.main import show_log
from dr_models.errors import UserError
from dr_models.sweeps.ranking import rank_trials
from dr_models.sweeps.trials import run_trial
from dr_models.training.allocator import ReuseFreedMemory
from dr_models.training.components import TARGET, components
from dr_models.training.folder import RUNS, RunFolder
from dr_models.training.run import train
from dr_models.training.signals import pass_signals_on


def train_task(config: dict[str, Any]) -> float:
    show_log()  # a trial may be in a new process
    hydra = HydraConfig.get()
    overrides = list(hydra.overrides.task)
    config = config | {
        "overrides": overrides,
        "resume": bool(int(os.environ.get("SLURM_RESTART_COUNT", 0))) or config["resume"],
        "callbacks": components("callbacks", config["callbacks"], pl.Callback)
        | {"allocator": {TARGET: ReuseFreedMemory}},
    }
    if hydra.mode == RunMode.MULTIRUN:
        return run_trial(config, int(hydra.job.num), overrides)
    return train(config)["validation"]["score"]


class SweepCallback(Callback):
    """Hydra turns a callback's exceptions into warnings, so these exit instead."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        try:
            RunFolder(RUNS / str(config.name)).check_free_for_sweep(config.resume)
        except UserError as error:
            sys.exit(f"Error: {error}")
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
            print("\n".join(f"  {RunFolder(run).evaluate_command()}" for run in winners))
