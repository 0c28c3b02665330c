"""Two CPU processes over gloo, started as users start them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from dr_models.training.folder import RunFolder

TRAIN_PY = Path(__file__).parents[2] / "train.py"
DDP = ("trainer=ddp", "trainer.devices=2")


def assert_matches(run, alone):
    ours, theirs = run.load("last"), alone.load("last")
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=1e-4)
    ours, theirs = (each["progress"]["history"][-1] for each in (ours, theirs))
    for name in theirs.keys() - {"training/samples_per_second"}:
        assert ours[name] == pytest.approx(theirs[name], rel=1e-4), name


@pytest.mark.parametrize(
    "model", ["ae", "avae", *(pytest.param(m, marks=pytest.mark.slow) for m in ("ae_plain", "cica"))]
)
def test_two_ranks_match_one(model, fit, small, cli, altered, tmp_path):
    def make_holes(values, samples):
        values[:30, :50] = float("nan")

    # 169 training rows leave a last batch of one, and 35 validation rows divide unevenly.
    settings = [f"data.path={altered(make_holes)}", "data.validation=0.146"]
    settings += ["model.batch_size=24"] * (model != "cica")
    cli("train", *small(model), *settings, *DDP, cwd=tmp_path)
    (folder,) = (tmp_path / "checkpoints").iterdir()
    assert (folder / "split.tsv").read_text().count("training") == 169
    assert_matches(RunFolder(folder), fit(model, *settings))


def test_sigterm_saves_and_one_process_takes_over(fit, small, cli, tmp_path):
    settings = [*small("ae_plain"), "model.patience=9999", "trainer.max_epochs=9999", "name=run"]
    process = subprocess.Popen(
        [sys.executable, TRAIN_PY, *settings, *DDP], cwd=tmp_path, start_new_session=True
    )
    run = RunFolder(tmp_path / "checkpoints" / "run")
    while not (run.path / "last.ckpt").exists():
        assert process.poll() is None
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(120) == 143
    assert run.load("last")["global_step"] > 0
    end = f"trainer.max_epochs={run.load('last')['epoch'] + 2}"
    cli("train", "name=run", "resume=true", "trainer.devices=1", end, cwd=tmp_path)
    assert_matches(run, fit("ae_plain", "model.patience=9999", end, name="alone"))


@pytest.mark.slow
def test_ranks_started_by_torchrun_share_one_name(fit, small, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node=2", TRAIN_PY, *small("pca"), *DDP], cwd=tmp_path, check=True)
    (folder,) = (tmp_path / "checkpoints").iterdir()
    assert_matches(RunFolder(folder), fit("pca"))
