"""Files of every released format, made from simulated data, which every later version must open whole."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from dr_models import UserError, load_encoder, load_predictor, read_expression
from dr_models.cli.settings import compose_settings
from dr_models.data.compendium import open_compendium
from dr_models.models.catalogue import MODELS
from dr_models.numerics.fill import fill_missing
from dr_models.numerics.quantiles import to_reference
from dr_models.training.folder import RunFolder
from dr_models.training.run import train

STORED = Path(__file__).with_name("stored")
RUNS = sorted(path.relative_to(STORED) for path in STORED.glob("*/checkpoints/*"))
PREDICTORS = sorted(path.relative_to(STORED) for path in STORED.glob("*/predictor*"))


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def test_the_compendium_opens():
    compendium = open_compendium(STORED / "1" / "compendium.h5")
    values = np.vstack([block for _, block in compendium.blocks()])
    assert values.shape == (60, 40)
    assert np.isnan(values).sum() == 30
    assert compendium.samples["patient"].nunique() == 30


@pytest.mark.parametrize("run", RUNS, ids=str)
def test_encoders_give_their_latents(run):
    study = read_expression(STORED / run.parts[0] / "compendium.h5")
    expected = np.loadtxt(STORED / run / "latents.txt")
    encoder = load_encoder(STORED / run / "encoder")
    np.testing.assert_allclose(encoder.transform(study[:8]), expected, atol=1e-5)
    assert encoder.frozen.seen(study).sum() == (STORED / run / "split.tsv").read_text().count("training")


@pytest.mark.parametrize("run", RUNS, ids=str)
def test_checkpoints_evaluate_and_resume(run, stored, evaluate, monkeypatch):
    monkeypatch.chdir(stored / run.parts[0])
    folder, before = RunFolder(stored / run), json.loads((stored / run / "metrics.json").read_text())
    assert evaluate(folder, data_path=Path("compendium.h5"))["test"] == pytest.approx(
        before["test"], abs=1e-3
    )
    train(compose_settings("train", *folder.settings()["overrides"], "resume=true", "trainer.max_epochs=3"))
    assert folder.load("last")["epoch"] == (3 if "training" in before else 0)


@pytest.mark.parametrize("run", [run for run in RUNS if run.name in ("ae", "ae_plain", "avae")], ids=str)
def test_a_resumed_run_ends_as_an_unbroken_one(run, stored, monkeypatch):
    monkeypatch.chdir(stored / run.parts[0])
    folder = RunFolder(stored / run)
    longer = [*folder.settings()["overrides"], "trainer.max_epochs=6"]
    train(compose_settings("train", *longer, "resume=true"))
    as_then = (
        ["model.study_shift=0"] if run == Path("1/checkpoints/ae") else []
    )  # it began without, and goes on so
    train(compose_settings("train", *longer, *as_then, "name=unbroken"))
    unbroken = RunFolder(folder.path.with_name("unbroken"))
    torch.testing.assert_close(
        folder.load("last")["state_dict"], unbroken.load("last")["state_dict"], rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("run", RUNS, ids=str)
def test_lightning_loads_the_checkpoints(run):
    model = MODELS[RunFolder(STORED / run).settings()["model"]["name"]].load_from_checkpoint(
        STORED / run / "best.ckpt"
    )
    rows = torch.tensor(read_expression(STORED / run.parts[0] / "compendium.h5")[:8].to_numpy(np.float32))
    scaler = model.scaling.scaler
    if scaler.reference is not None:
        rows = torch.from_numpy(to_reference(rows.numpy(), scaler.reference.numpy()))
    latents = model.network.encode(fill_missing(scaler(rows), scaler.loadings, scaler.noise))
    # Once exported, programs also help to fill in the genes that the first six samples lack.
    same = slice(6 if run == Path("2/checkpoints/programs") else 0, None)
    expected = np.loadtxt(STORED / run / "latents.txt")
    np.testing.assert_allclose(latents.detach()[same], expected[same], atol=1e-3)


@pytest.mark.parametrize("predictor", PREDICTORS, ids=str)
def test_predictors_give_their_predictions(predictor):
    folder = STORED / predictor.parent
    found = load_predictor(STORED / predictor).predict(read_expression(folder / "compendium.h5"))
    expected = pd.read_csv(folder / f"{predictor.name.replace('predictor', 'predictions')}.tsv", sep="\t")
    assert found["seen_by_predictor"].all()
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=0, atol=1e-5)


def test_newer_formats_are_refused(stored):
    folder = stored / "1"
    with h5py.File(folder / "compendium.h5", "r+") as file:
        file.attrs["format_version"] = 99
    torch.save({"format_version": 99}, folder / "checkpoints/ae/best.ckpt")
    for name in ("checkpoints/ae/encoder/config.json", "predictor/predictor.json"):
        (folder / name).write_text('{"format_version": 99}')
    for open_it in (
        lambda: open_compendium(folder / "compendium.h5"),
        lambda: RunFolder(folder / "checkpoints/ae").load("best"),
        lambda: load_encoder(folder / "checkpoints/ae/encoder"),
        lambda: load_predictor(folder / "predictor"),
    ):
        with pytest.raises(UserError, match="newer"):
            open_it()
