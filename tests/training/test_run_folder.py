"""Nothing in a run's folder is lost or misread."""

import resource
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from dr_models import UserError, load_encoder
from dr_models.training.folder import RunFolder

STORED = Path(__file__).parents[1] / "stored" / "1"
SPOILED = {"sorted": lambda table: table.sort_values("part"), "cut short": lambda table: table[:-9]}


def spoil_split(run, how):
    SPOILED[how](pd.read_csv(run.path / "split.tsv", sep="\t")).to_csv(
        run.path / "split.tsv", sep="\t", index=False
    )


@pytest.mark.parametrize("how", SPOILED)
def test_an_edited_split_table_changes_nothing(how, fit, evaluate):
    before = evaluate(run := fit("pca"))
    spoil_split(run, how)
    assert evaluate(run) == before


@pytest.mark.parametrize("how", SPOILED)
def test_an_edited_split_table_of_format_1_is_refused(how, evaluate, tmp_path):
    run = RunFolder(shutil.copytree(STORED / "checkpoints" / "pca", tmp_path / "pca"))
    spoil_split(run, how)
    with pytest.raises(UserError, match=r"split\.tsv is sorted, cut short"):
        evaluate(run, data_path=STORED / "compendium.h5")


@pytest.mark.parametrize(
    "name", ["best.ckpt", "last.ckpt", "data.json", "config.yaml", "training_samples.safetensors"]
)
def test_a_zeroed_file_is_refused(name, fit, evaluate, zero):
    zero((run := fit("ae")).path / name)
    with pytest.raises(UserError, match=f"{name} is .*damaged"):
        evaluate(run)


@pytest.mark.parametrize("name", ["data.json", "config.yaml"])
@pytest.mark.parametrize("content", ["", "[1]", "{}", "name: run\nmodel: 3", "{a: ["])
def test_other_damage_is_named(name, content, fit, evaluate, command):
    ((run := fit("pca")).path / name).write_text(content)
    for use in (lambda: evaluate(run), lambda: command("train", "name=run", "resume=true")):
        with pytest.raises(UserError, match=f"{name} is .*damaged"):
            use()


@pytest.mark.parametrize(
    "name", ["model.safetensors", "config.json", "training_samples.safetensors", "activity.safetensors"]
)
def test_a_zeroed_encoder_is_refused_until_it_is_exported_again(name, fit, evaluate, zero):
    evaluate(run := fit("ae"))
    zero(run.path / "encoder" / name)
    with pytest.raises(UserError, match="damaged"):
        load_encoder(run.path / "encoder")
    evaluate(run)
    assert load_encoder(run.path / "encoder").n_features_in_ == 400


def test_a_damaged_cache_and_ica_folder_change_nothing(fit, zero, tmp_path):
    before = fit("cica").load("best")["state_dict"]
    for file in [
        *tmp_path.glob(".dr_models_cache/*/content/*.npy"),
        tmp_path / "checkpoints/run/ica/whitening.safetensors",
    ]:
        zero(file)
    torch.testing.assert_close(fit("cica", "resume=true").load("best")["state_dict"], before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "sweep"), [("config.yaml", []), ("split.tsv", []), ("result.json", []), ("ranking.tsv", ["-m"])]
)
def test_files_of_others_are_not_replaced(name, sweep, command, small):
    Path("checkpoints/mine").mkdir(parents=True)
    (file := Path("checkpoints/mine", name)).write_text("name: mine")
    with pytest.raises((UserError, SystemExit), match=f"{name} is not from dr-models"):
        command("train", *sweep, *small("pca"), "name=mine")
    assert list(file.parent.iterdir()) == [file]
    assert file.read_text() == "name: mine"


def fill_the_disk():
    """Writes then fail as on a full disk, once a file has 100 KB."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


@pytest.mark.parametrize(("model", "named"), [("ae", ".dr_models_cache"), ("ae_plain", "best.ckpt")])
def test_a_full_disk_is_named_and_leaves_nothing_half_written(model, named, cli, fit, small, tmp_path):
    done = cli("train", *small(model), "name=run", cwd=tmp_path, fails=True, preexec_fn=fill_the_disk)
    assert f"{named} (File too large). Check the free space" in done.stderr
    assert not list(tmp_path.rglob(".partial-*"))
    assert fit(model, "resume=true").load("last")["epoch"] == 3


@pytest.mark.slow
def test_a_disk_that_fills_during_training_stops_the_loggers_too(cli, small, tmp_path):
    (tmp_path / "filler.py").write_text(
        "import resource, pytorch_lightning\n"
        "class Fill(pytorch_lightning.Callback):\n"
        "    def on_train_start(self, *_):\n"
        "        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
    )
    settings = [*small("ae_plain"), "name=run", "logger=csv", "+callbacks.fill._target_=filler.Fill"]
    assert "Could not write checkpoints/run" in cli("train", *settings, cwd=tmp_path, fails=True).stderr
    assert RunFolder(tmp_path / "checkpoints" / "run").load("last")["epoch"] == 0


@pytest.mark.parametrize("stored", ["--config-dir=here", "logger=../mine", "+logger.x._target_=mine.Logger"])
def test_resuming_imports_nothing_that_the_runs_files_name(stored, fit, command):
    run = fit("pca")
    run.write_settings(run.settings() | {"overrides": [stored]})
    with pytest.raises(UserError, match="No code is imported"):
        command("train", "name=run", "resume=true")
