import json
import shutil

import numpy as np
import pytest
import torch

from dr_models import UserError, load_encoder, read_expression
from dr_models.data.simulate import Simulation
from dr_models.imports import CONF

MODELS = sorted(path.stem for path in (CONF / "model").glob("*.yaml"))


@pytest.mark.parametrize("model", MODELS)
def test_fits_exports_reloads_and_repeats(model, fit, evaluate, compendium, tmp_path):
    run = fit(model)
    metrics = evaluate(run)
    assert metrics == json.loads((run.path / "metrics.json").read_text())
    assert metrics["validation"]["mse"] == pytest.approx(
        run.load("best")["progress"]["history"][-1]["validation/mse"], rel=1e-4
    )
    assert list(run.path.glob("logs/events.*"))

    best, study = run.load("best"), read_expression(compendium)
    inputs = best.scaling().scaler.double()(torch.tensor(study.to_numpy()))
    expected = best.network().double().encode(inputs).detach()
    torch.testing.assert_close(
        fit(model, name="again").load("best")["state_dict"], best["state_dict"], rtol=0, atol=0
    )
    shutil.move(run.path / "encoder", tmp_path / "alone")
    shutil.rmtree(run.path)
    np.testing.assert_allclose(load_encoder(tmp_path / "alone").transform(study), expected, atol=1e-9)


def test_ae_starts_as_pca_and_beats_it(fit, evaluate, tmp_path):
    Simulation(n_genes=200, n_programs=5).write_compendium(tmp_path / "larger.h5", 900)
    metrics = evaluate(
        fit("ae", "data.path=larger.h5", "model.n_latent=6", "model.n_hidden=64", "trainer.max_epochs=30")
    )
    assert metrics["training"]["initial_mse"] == pytest.approx(metrics["pca"]["validation"]["mse"], rel=1e-4)
    assert metrics["test"]["mse"] < 0.97 * metrics["pca"]["test"]["mse"]


def test_cica_recovers_planted_programs(fit, evaluate, tmp_path):
    simulation = Simulation(n_genes=1500, n_programs=5)
    simulation.write_compendium(tmp_path / "planted.h5", 400)
    run = fit("cica", "data.path=planted.h5", "model.standardize=false")
    metrics = evaluate(run)
    components = run.load("best").network().components.numpy()
    r = np.corrcoef(simulation.programs.toarray(), components)[:5, 5:]
    assert np.abs(r).max(1).min() > 0.95
    assert load_encoder(run.path / "encoder").get_feature_names_out()[-1] == "sample_mean"
    assert metrics["test"]["mse"] < 1.1 * metrics["pca"]["test"]["mse"]


def test_too_many_latents_are_reduced_and_said_so(fit, evaluate):
    run = fit("pca", "model.n_latent=1024")
    assert evaluate(run)["n_latent"] == 83
    assert "cannot support 1,024 latents" in (run.path / "report.html").read_text()


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        ("ae", "model.lr=0"),
        ("ae", "model.n_latent=1.5"),
        ("ae", "model.batch_size=-1"),
        ("ae", "data.split=patient"),
        ("ae", "data.test=0.9"),
        ("ae", "trainer.precision=16"),
        ("ae", "trainer.devices=0"),
        ("ae", "trainer.max_epochs=many"),
        ("ae", "+trainer.speed=1"),
        ("ae", "seed=-1"),
        ("ae_plain", "model.activation=step"),
        ("avae", "model.kl_weight=-1"),
        ("cica", "model.n_components=1.5"),
    ],
)
def test_bad_settings_are_named(model, setting, fit, tmp_path):
    with pytest.raises(UserError, match=setting.lstrip("+").partition("=")[0]):
        fit(model, setting)
    assert not (tmp_path / "checkpoints").exists()
