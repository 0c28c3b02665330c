import re
import subprocess
import sys
import time

import pandas as pd
import pytest
import torch
from joblib.externals.loky.process_executor import TerminatedWorkerError

from dr_models import UserError
from dr_models.cli import train_task
from dr_models.cli.settings import compose_settings
from dr_models.sweeps import jobs, trials
from dr_models.training.folder import RunFolder
from dr_models.training.trainer import TrainerSettings


def ranking(folder):
    return pd.read_csv(folder / "checkpoints" / "s" / "ranking.tsv", sep="\t")


def without(overrides, *keys):
    return [override for override in overrides if not override.startswith(keys)]


def test_a_grid_ranks_within_each_size_and_outlives_a_failure(cli, small, tmp_path):
    grid = [
        "-m",
        *without(small("ae"), "model.n_latent"),
        "name=s",
        "model.n_latent=4,8",
        "model.lr=1e-9,0.03,-1",
    ]
    done = cli("train", *grid, cwd=tmp_path)
    table = ranking(tmp_path)
    assert table["error"].str.contains("model.lr").sum() == 2
    winners = table[table["rank"] == 1]
    assert sorted(winners["size"]) == [4, 8]
    assert (winners["score"].to_numpy() == table.groupby("size")["score"].min().to_numpy()).all()
    assert all(f"evaluate run=checkpoints/s/{trial}" in done.stdout for trial in winners["trial"])
    assert done.stderr.count("Computing the principal axes") == 1
    changed = [word.replace("1e-9,", "1e-9,1e-8,") for word in grid]
    assert "same trials" in cli("train", *changed, "resume=true", cwd=tmp_path, fails=True).stderr
    assert "already exists" in cli("train", *grid, cwd=tmp_path, fails=True).stderr


def test_an_ica_sweep_whitens_once(cli, small, tmp_path):
    sizes = [*without(small("cica"), "model.n_components"), "model.n_components=4,6,0.5"]
    done = cli("train", "-m", *sizes, "name=s", cwd=tmp_path)
    assert done.stderr.count("Computing the principal axes") == 1
    assert ranking(tmp_path)[["n_credible", "n_single_gene", "explained_variance"]].notna().all(axis=None)


@pytest.mark.slow
def test_optuna_gives_every_rank_the_same_trial(cli, fit, small, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = [
        "sweep=optuna",
        "hydra.sweeper.n_trials=2",
        "hydra.launcher.n_jobs=2",
        "trainer=ddp",
        "trainer.devices=2",
    ]
    cli("train", *small("ae"), *search, "name=s", cwd=tmp_path)
    assert ranking(tmp_path)["model.lr"].nunique() == 2
    trial = RunFolder(tmp_path / "checkpoints" / "s" / "1")
    chosen = [f"model.{key}={trial.settings()['model'][key]}" for key in ("lr", "weight_decay")]
    alone = fit("ae", *chosen, "data.split=study")
    torch.testing.assert_close(
        trial.load("last")["state_dict"], alone.load("last")["state_dict"], rtol=0, atol=1e-4
    )


def test_trials_take_separate_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    trainer = TrainerSettings(devices=2)
    with trials._own_devices(tmp_path, trainer) as first, trials._own_devices(tmp_path, trainer) as second:
        assert (first.devices, second.devices) == ([0, 1], [2, 3])
    monkeypatch.setenv("LOCAL_RANK", "0")  # ranks from srun or torchrun take the trials one by one
    assert trials.parallel_trials("auto", 2) == 1


@pytest.mark.parametrize("config", ["grid", "optuna", "slurm"])
def test_ready_configs_hold_out_studies(config):
    assert compose_settings("train", f"sweep={config}")["data"]["split"] == "study"


# The trial of seed 1 is killed, as for lack of memory. With `preempt`, any other is preempted once.
MISHAPS = """
import os, signal, threading, pytorch_lightning

class Mishaps(pytorch_lightning.Callback):
    def __init__(self, preempt=False):
        self.preempt = preempt

    def on_train_batch_end(self, trainer, model, *_):
        if model.seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.preempt and trainer.global_step == 2:
            os.kill(os.getpid(), signal.SIGTERM)
            (later := threading.Timer(1, os.kill, (os.getpid(), signal.SIGUSR2))).daemon = True
            later.start()
"""


@pytest.fixture
def mishaps(tmp_path):
    (tmp_path / "mishaps.py").write_text(MISHAPS)
    return "+callbacks.mishaps._target_=mishaps.Mishaps"


@pytest.mark.slow
def test_trials_side_by_side_outlive_a_killed_one_and_save_on_a_signal(small, mishaps, tmp_path):
    endless = ["model.patience=99999", "trainer.max_epochs=99999", "seed=1,2,3", "hydra.launcher.n_jobs=2"]
    command = [sys.executable, "-m", "dr_models.cli", "train", "-m", *small("ae_plain"), *endless, mishaps]
    process = subprocess.Popen([*command, "name=s"], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while len(list(tmp_path.glob("checkpoints/s/*/last.ckpt"))) < 3:
        assert process.poll() is None
        time.sleep(0.05)
    process.terminate()
    assert process.communicate(timeout=120)[1].count("Stopped and saved") == 2
    assert process.returncode == 143
    assert "exit code -9" in (tmp_path / "checkpoints/s/0/trial.json").read_text()


def test_a_killed_worker_leaves_a_ranking_and_the_way_on(command, small, monkeypatch, tmp_path):
    def run_first(config, number, overrides):
        if number:
            raise TerminatedWorkerError
        return trials.run_trial(config, number, overrides)

    monkeypatch.setattr(train_task, "run_trial", run_first)
    with pytest.raises(UserError, match=r"was killed.*resume=true"):
        command("train", "-m", *small("pca"), "seed=0,1", "name=s")
    assert ranking(tmp_path)["rank"].tolist() == [1]


@pytest.fixture
def submitit(monkeypatch):
    found = pytest.importorskip("submitit")
    monkeypatch.setattr(found.Job, "_results_timeout_s", 0)  # its wait for a slow file system
    return found


@pytest.mark.usefixtures("submitit")
def test_jobs_outlive_a_killed_one_and_resume_after_preemption(command, fit, small, mishaps, tmp_path):
    local = ["sweep=slurm", "hydra/launcher=submitit_local", mishaps, "+callbacks.mishaps.preempt=true"]
    command("train", *small("ae_plain"), *local, "seed=1,0", "name=s")
    table = ranking(tmp_path).set_index("seed")
    assert "ended early" in table["error"][1]
    assert table["rank"][0] == 1
    logs = "".join(path.read_text() for path in tmp_path.glob("checkpoints/s/.submitit/*/*.err"))
    assert logs.count("Stopped and saved at step 2") == 1
    resumed, unbroken = RunFolder(tmp_path / "checkpoints/s/1"), fit("ae_plain", "data.split=study")
    torch.testing.assert_close(resumed.load("last")["state_dict"], unbroken.load("last")["state_dict"])


@pytest.fixture
def slurm(submitit, tmp_path, monkeypatch):
    """Slurm's commands on a cluster without accounting, whose jobs all vanish. Keywords replace them."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(submitit.SlurmJob, "watcher", type(submitit.SlurmJob.watcher)())

    def install(**scripts):
        usual = {"sbatch": "echo Submitted batch job 7", "sinfo": "echo gpu:4", "sacct": "exit 1"}
        for name, script in (usual | {"srun": "", "squeue": ""} | scripts).items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("settings", "gres", "nodes", "tasks", "gpus"),
    [
        ("", "gpu:4", 1, 1, 1),
        ("", "", 1, 1, None),
        ("trainer.accelerator=cpu trainer=ddp", "gpu:4", 1, 1, None),
        ("trainer=ddp", "gpu:4", 1, 1, 2),
        ("trainer.devices=[0,1,2]", "gpu:4", 1, 1, 3),
        ("trainer=ddp trainer.devices=4 trainer.num_nodes=2", "gpu:4", 2, 4, 4),
        ("trainer=ddp trainer.num_nodes=3 hydra.launcher.gpus_per_node=4", "gpu:4", 3, 4, 4),
        ("trainer=ddp trainer.num_nodes=2 trainer.accelerator=cpu", "gpu:4", 2, 2, None),
    ],
)
def test_a_job_asks_for_what_its_trainer_needs(settings, gres, nodes, tasks, gpus, slurm, command, tmp_path):
    slurm(sinfo=f"echo {gres}")
    with pytest.raises(SystemExit, match=r"every trial failed.*Job 7 ended early"):
        command("train", "sweep=slurm", "name=s", *settings.split())
    script = (tmp_path / "checkpoints/s/.submitit/7/7_submission.sh").read_text()
    asked = {key: int(value) for key, value in re.findall(r"--([\w-]+)=(\d+)\n", script)}
    assert (asked["nodes"], asked["ntasks-per-node"], asked.get("gpus-per-node")) == (nodes, tasks, gpus)


def test_a_missing_or_refusing_slurm_is_explained(slurm, command):
    with pytest.raises(SystemExit, match="no Slurm here"):
        command("train", "sweep=slurm")
    slurm(sbatch="echo invalid partition >&2; exit 1")
    with pytest.raises(UserError, match=r"invalid partition.*hydra\.launcher\.partition"):
        command("train", "sweep=slurm")


@pytest.mark.parametrize(
    ("squeue", "is_queued"),
    [
        ("echo 7 PENDING", True),
        ("echo Socket timed out >&2; exit 1", True),
        ("echo Invalid job id specified >&2; exit 1", False),
    ],
)
def test_a_job_is_given_up_only_once_slurm_no_longer_has_it(squeue, is_queued, slurm):
    slurm(squeue=squeue)
    assert jobs._is_queued("7") == is_queued
