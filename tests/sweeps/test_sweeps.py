import subprocess
import sys
import time

import pandas as pd
import pytest
import torch

from dr_models.cli.settings import compose_settings
from dr_models.sweeps import trials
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


def test_submitit_runs_trials_as_jobs(cli, small, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    local = ["sweep=slurm", "hydra/launcher=submitit_local", "hydra.launcher.gpus_per_node=0"]
    cli(
        "train",
        *without(small("pca"), "model.n_latent"),
        "model.n_latent=4,8",
        *local,
        "name=s",
        cwd=tmp_path,
    )
    assert ranking(tmp_path)["rank"].tolist() == [1, 1]


def test_trials_take_separate_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    trainer = TrainerSettings(devices=2)
    with trials._own_devices(tmp_path, trainer) as first, trials._own_devices(tmp_path, trainer) as second:
        assert (first.devices, second.devices) == ([0, 1], [2, 3])


@pytest.mark.parametrize("config", ["grid", "optuna", "slurm"])
def test_ready_configs_hold_out_studies(config):
    assert compose_settings("train", f"sweep={config}")["data"]["split"] == "study"


def test_a_signal_stops_and_saves_trials_that_run_side_by_side(small, tmp_path):
    endless = [
        "model.patience=99999",
        "trainer.max_epochs=99999",
        "model.lr=1e-3,2e-3",
        "hydra.launcher.n_jobs=2",
    ]
    command = [sys.executable, "-m", "dr_models.cli", "train", "-m", *small("ae_plain"), *endless, "name=s"]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while len(list(tmp_path.glob("checkpoints/s/*/last.ckpt"))) < 2:
        assert process.poll() is None
        time.sleep(0.05)
    process.terminate()
    assert process.communicate(timeout=120)[1].count("Stopped and saved") == 2
    assert process.returncode == 143
