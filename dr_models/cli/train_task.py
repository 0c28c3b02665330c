"""What Hydra calls for `dr-models train`: a run or a trial, and the start and end of a sweep."""

import shutil
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dr_models.cli.main import show_log
from dr_models.cli.settings import run_with_hydra
from dr_models.cli.train_config import named_folder
from dr_models.errors import UserError
from dr_models.numerics.ranks import Ranks
from dr_models.sweeps.jobs import outliving_lost_jobs
from dr_models.sweeps.ranking import rank_trials
from dr_models.sweeps.trials import record_failure, run_trial
from dr_models.training.allocator import ReuseFreedMemory
from dr_models.training.cluster import is_requeued
from dr_models.training.components import TARGET, components
from dr_models.training.folder import RUNS, RunFolder
from dr_models.training.run import train
from dr_models.training.signals import pass_signals_on


def run_training(arguments: list[str]) -> None:
    try:
        with outliving_lost_jobs(_lost_trial):
            run_with_hydra("train", train_task, arguments)
    except BrokenExecutor as error:
        _show_ranking(named_folder(arguments).path)
        raise UserError(
            "A worker of the sweep was killed, perhaps for lack of memory, and the others with it. "
            "Continue with resume=true."
        ) from error


def train_task(config: dict[str, Any]) -> float:
    show_log()  # a trial may be in a new process
    hydra = HydraConfig.get()
    overrides = list(hydra.overrides.task)
    config = config | {
        "overrides": overrides,
        "callbacks": components("callbacks", config["callbacks"], pl.Callback)
        | {"allocator": {TARGET: ReuseFreedMemory}},
    }
    if hydra.mode == RunMode.MULTIRUN:
        return run_trial(config, int(hydra.job.num), overrides)
    return train(config)["validation"]["score"]


def _lost_trial(job: Any) -> JobReturn:
    """For a job of submitit's that was killed or cancelled."""
    submitted = job.submission()
    overrides, _, number, *_ = submitted.args
    error = UserError(f"Job {job.job_id} ended early; see {job.paths.stderr}. Continue with resume=true.")
    folder = RUNS / str(submitted.function.config.name) / str(number)
    score = record_failure(folder, {"overrides": overrides}, error)
    return JobReturn(overrides, status=JobStatus.COMPLETED, _return_value=score)


class SweepCallback(Callback):
    """Hydra turns a callback's exceptions into warnings, so these exit instead."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        if config.hydra.launcher[TARGET].endswith("SlurmLauncher") and not shutil.which("srun"):
            sys.exit("Error: there is no Slurm here. Add hydra/launcher=submitit_local to try it without.")
        try:
            RunFolder(RUNS / str(config.name)).check_free_for_sweep(config.resume or is_requeued())
        except UserError as error:
            sys.exit(f"Error: {error}")
        if OmegaConf.select(config, "hydra.launcher.n_jobs", default=1) != 1:
            pass_signals_on()

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        _show_ranking(RUNS / str(config.name))


def _show_ranking(sweep: Path) -> None:
    if Ranks.current().rank > 0 or not any(sweep.glob("*/trial.json")):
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
