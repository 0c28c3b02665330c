"""The manual's model, with dropout and BatchNorm, from a file of its own."""

import os
import re
import shlex
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import CSVLogger

from dr_models import (
    CompendiumDataModule,
    UserError,
    export_encoder,
    load_encoder,
    read_expression,
    register_network,
    train_encoder,
)
from dr_models.training import checkpoints
from dr_models.training.folder import RunFolder

PAGE = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text()
SOURCE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
COMMANDS = [shlex.split(line) for line in re.findall(r"^\$ (.*)", PAGE, re.MULTILINE)]
TARGET = "model._target_=sparse.SparseAutoencoder"
KILLER = """
import os, signal, pytorch_lightning
class Kill(pytorch_lightning.Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == int(os.environ.get("KILL_AT", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def sparse(tmp_path, monkeypatch, compendium):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("sparse.py").write_text(SOURCE)
    Path("compendium.h5").symlink_to(compendium)
    return import_module("sparse")


def test_it_fits_under_a_stock_trainer(sparse):
    model, data = sparse.SparseAutoencoder(n_latent=8, batch_size=32), CompendiumDataModule("compendium.h5")
    torch.manual_seed(0)
    Trainer(accelerator="cpu", max_epochs=8, logger=CSVLogger("logs"), log_every_n_steps=3).fit(
        model, datamodule=data
    )
    logged = pd.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert logged["training/l1"].notna().sum() == 8
    first, *_, last = logged["val_loss"].dropna()
    assert last < first
    study = read_expression("compendium.h5")
    expected = model.network.eval().encode(model.scaling.scaler(torch.tensor(study.to_numpy(np.float32))))
    encoder = load_encoder(export_encoder(model, data, "encoder"))
    np.testing.assert_allclose(encoder.transform(study), expected.detach(), atol=1e-4)
    assert "SparseAutoencoder" in Path("encoder/README.md").read_text()


@pytest.mark.slow
def test_the_command_is_killed_resumes_exactly_and_exports(sparse, cli, command, tmp_path):
    assert len(SOURCE.splitlines()) + len(COMMANDS) < 40
    Path("killer.py").write_text(KILLER)
    start, resume, evaluate, encode = COMMANDS
    small = ["model.batch_size=32", "trainer.max_epochs=4", "+callbacks.kill._target_=killer.Kill"]
    killed = subprocess.run(
        [sys.executable, "-m", "dr_models.cli", *start[1:], *small], env=os.environ | {"KILL_AT": "15"}
    )
    run = RunFolder(tmp_path / "checkpoints" / "mine")
    assert killed.returncode == -signal.SIGKILL
    assert run.load("last")["global_step"] < 15
    with pytest.raises(UserError, match=r"give .*killer\.Kill.*sparse\.SparseAutoencoder again"):
        command("train", "name=mine", "resume=true")
    command(*resume[1:], small[-1], "trainer.max_steps=16")  # so that one resume is surely within an epoch
    command(*resume[1:], small[-1], "trainer.max_steps=-1")
    command(*start[1:-1], *small, "name=unbroken")
    ours, theirs = run.load("last"), RunFolder(run.path.with_name("unbroken")).load("last")
    assert ours["global_step"] == 24
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)

    cli(*evaluate[1:], cwd=tmp_path)
    study = read_expression("compendium.h5")[:5]
    study.T.to_csv("study.tsv", sep="\t", index_label="gene")
    assert "'sparse' is not registered" in cli(*encode[2:], cwd=tmp_path, fails=True).stderr
    cli(*encode[2:], cwd=tmp_path, env=os.environ | dict([encode[0].split("=")]))
    latents = pd.read_csv("latent.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(latents, load_encoder(run.path / "encoder").transform(study), atol=1e-4)


def test_the_best_checkpoint_has_its_own_statistics(sparse, monkeypatch, evaluate):
    monkeypatch.setattr(checkpoints, "_SAVING_SHARE", 1e-9)  # the best weights wait until the end

    class BestEarly(sparse.SparseAutoencoder):
        def validation_scores(self, sums):
            return super().validation_scores(sums) | {"score": abs(self.progress.epoch - 2) + 1.0}

    # 168 training rows leave a last batch of one, which BatchNorm cannot take.
    encoder = train_encoder("compendium.h5", BestEarly, batch_size=167, trainer={"max_epochs": 6})
    metrics = evaluate(RunFolder(encoder.frozen.folder.parent))
    assert (metrics["training"]["best_epoch"], metrics["training"]["epochs"]) == (2, 6)
    assert metrics["validation"]["mse"] == pytest.approx(metrics["training"]["best_mse"], rel=1e-5)


@pytest.mark.slow
def test_two_ranks_validate_the_statistics_that_are_saved(sparse, cli, evaluate, tmp_path):
    ddp = ["trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "trainer.max_epochs=2"]
    cli("train", TARGET, "data.path=compendium.h5", "model.batch_size=16", "name=run", *ddp, cwd=tmp_path)
    metrics = evaluate(RunFolder(tmp_path / "checkpoints" / "run"))
    assert metrics["training"]["best_epoch"] == 2
    assert metrics["validation"]["mse"] == pytest.approx(metrics["training"]["best_mse"], rel=1e-5)


def test_its_own_arguments_sweep(sparse, command, capsys):
    sweep = ["-m", TARGET, "data.path=compendium.h5", "name=s", "trainer.max_epochs=1"]
    command("train", *sweep, "model.batch_size=8", "+model.dropout=0.0,0.5")
    table = pd.read_csv("checkpoints/s/ranking.tsv", sep="\t")
    assert sorted(table["model.dropout"]) == [0, 0.5]
    assert table["score"].nunique() == 2
    assert TARGET in capsys.readouterr().out


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model._target_=nowhere.Model", "cannot be imported"),
        ("model._target_=sparse.SparseNetwork", "subclass of EncoderModel"),
        ("+callbacks.x._target_=sparse.SparseNetwork", "subclass of Callback"),
        ("+callbacks.x._target_=pytorch_lightning.callbacks.EarlyStopping", "callbacks.x do not fit"),
    ],
)
def test_wrong_classes_are_named(setting, message, sparse, command):
    with pytest.raises(UserError, match=message):
        command("train", setting, "data.path=compendium.h5")
    assert not Path("checkpoints").exists()


@pytest.mark.parametrize("name", ["plain", "sparse"])
def test_a_networks_name_cannot_be_taken_over(name, sparse):
    with pytest.raises(UserError, match="belongs to"):
        register_network(name)(type("Other", (sparse.SparseNetwork,), {}))
