import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning.loggers import CSVLogger

import dr_models
from dr_models import UserError, read_expression, train_encoder
from dr_models.cli.settings import compose_settings, run_with_hydra
from dr_models.evaluation.run import evaluate_run
from dr_models.models.catalogue import MODELS, default_arguments
from dr_models.training.folder import RunFolder
from dr_models.training.run import train
from dr_models.training.settings import TrainSettings


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_data_frame_trains_and_the_command_resumes_it(compendium, command):
    study = read_expression(compendium)
    study.iloc[:5, :20] = np.nan
    settings = {"n_latent": 4, "hidden": (16,), "test": 0.2, "seed": 3, "logger": CSVLogger("mine")}
    encoder = train_encoder(study, "ae_plain", "run", trainer={"max_epochs": 2}, **settings)
    assert encoder.transform(study).shape == (240, 4)
    assert encoder.frozen.seen(study).sum() == 240 * 0.65
    assert json.loads(Path("checkpoints/run/metrics.json").read_text())["training"]["epochs"] == 2
    assert Path("mine/lightning_logs/version_0/metrics.csv").exists()
    command("train", "name=run", "resume=true", "trainer.max_epochs=3")
    assert RunFolder(Path("checkpoints/run")).load("last")["epoch"] == 3


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda study: study, {"n_latents": 4}, "no setting model.n_latents"),
        (lambda study: study, {"model": "vae"}, "Choose from ae"),
        (lambda study: study, {"recipe": "best"}, "Choose from"),
        (lambda study: study, {"hidden": [object()], "model": "avae"}, "numbers, text or lists"),
        (lambda study: study, {"trainer": 5}, "trainer is 5"),
        (lambda study: study.assign(G00001=-np.inf), {}, "infinite"),
        (lambda study: 5 * study, {}, "--scale"),
        (lambda study: study.to_numpy(), {}, "ndarray"),
    ],
)
def test_mistakes_are_named(change, settings, message, compendium):
    with pytest.raises(UserError, match=message):
        train_encoder(change(read_expression(compendium)), **settings)
    assert not Path("checkpoints").exists()


def test_the_first_releases_program_runs(compendium):
    Path("compendium.h5").symlink_to(compendium)
    train(compose_settings("train", "model=pca", "data.path=compendium.h5", "name=my-pca"))
    metrics = evaluate_run(Path("checkpoints/my-pca"), cache=Path(".dr_models_cache"))
    assert metrics == json.loads(Path("checkpoints/my-pca/metrics.json").read_text())


@pytest.mark.filterwarnings("ignore:The number of training batches")
def test_the_manuals_programs_run(compendium):
    Path("compendium.h5").symlink_to(compendium)
    page = (Path(__file__).parents[1] / "docs" / "training.md").read_text()
    for program in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(re.sub(r"(max_epochs\W+)\d+", r"\g<1>2", program), {})
    assert len(list(Path().rglob("model.safetensors"))) == 2


def test_runs_without_a_name_get_one_each(small):
    names = {train(compose_settings("train", *small("pca")))["name"] for _ in range(2)}
    assert names == {path.name for path in Path("checkpoints").glob("run-*")}
    assert len(names) == 2


@pytest.mark.parametrize("model", MODELS)
def test_hydra_and_python_have_the_same_defaults(model):
    composed = compose_settings("train", f"model={model}", "name=run") | {"overrides": ()}
    assert TrainSettings.from_mapping(composed) == TrainSettings.from_mapping(
        {"model": {"name": model}, "name": "run"}
    )


def test_a_built_in_model_named_by_its_class_gets_the_recipe():
    by_class = compose_settings("train", "recipe=paper", "model._target_=dr_models.AdversarialVAE")
    assert by_class["model"] == compose_settings("train", "recipe=paper", "model=avae")["model"]


def test_a_sweep_cannot_be_shown_as_one_run():
    with pytest.raises(UserError, match="Leave out -m"):
        run_with_hydra("train", print, ["-m", "model.n_latent=2,3", "--cfg", "job"])


@pytest.mark.parametrize(
    ("model", "network", "size", "epochs"),
    [("ae", "plain", 1024, 540), ("avae", "variational_on_genes", 128, 7500)],
)
def test_the_papers_networks_work_on_the_genes(model, network, size, epochs, compendium, command):
    settings = TrainSettings.from_mapping(compose_settings("train", "recipe=paper", f"model={model}"))
    paper = settings.model.make()
    assert (paper.plan(19_863, 19_863)["name"], paper.n_latent, paper.patience) == (network, size, None)
    assert (settings.trainer.max_epochs, settings.data.split) == (epochs, "sample")

    small = {"n_latent": 8, "hidden": [32], "batch_size": 16, "lr": 0.01}
    train_encoder(compendium, model, "python", recipe="paper", trainer={"max_epochs": 12}, **small)
    metrics = json.loads(Path("checkpoints/python/metrics.json").read_text())
    assert metrics["test"]["mse"] < 0.5 * metrics["training"]["initial_mse"]
    words = [f"model={model}", f"data.path={compendium}", *(f"model.{k}={v}" for k, v in small.items())]
    command("train", "recipe=paper", *words, "name=shell", "trainer.max_epochs=6")
    command("train", "name=shell", "resume=true", "trainer.max_epochs=12")
    ours, theirs = (RunFolder(Path("checkpoints", name)).load("last") for name in ("python", "shell"))
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)


def test_the_papers_avae_generates_profiles_with_the_genes_spread(compendium):
    settings = {"n_latent": 8, "hidden": [32], "trainer": {"max_epochs": 2}}
    generated = train_encoder(compendium, "avae", recipe="paper", **settings).sample(500, 0)
    assert (generated.std() / read_expression(compendium).std()).median() == pytest.approx(1, abs=0.15)


def test_the_transfer_recipe_picks_its_model(compendium):
    encoder = train_encoder(compendium, recipe="transfer", n_latent=4)
    assert encoder.get_feature_names_out().tolist() == [f"program{number}" for number in range(1, 5)]


@pytest.mark.parametrize("model", [*MODELS.values(), dr_models.GradientModel])
def test_every_argument_is_documented(model):
    assert set(default_arguments(model)) <= set(re.findall(r"\w+", model.__doc__))


def test_the_optimizer_is_a_setting(fit):
    runs = {name: fit("ae_plain", f"model.optimizer={name}", name=name) for name in ("adamw", "sgd")}
    states = {name: run.load("last")["optimizer_states"][0]["state"][0].keys() for name, run in runs.items()}
    assert states == {"adamw": {"step", "exp_avg", "exp_avg_sq"}, "sgd": {"momentum_buffer"}}


def test_resuming_keeps_the_settings_and_a_class_gets_its_recipe(compendium):
    cpu = {"accelerator": "cpu"}
    given = {"n_latent": 4, "hidden": [8], "seed": 3, "recipe": "paper", "logger": True}
    train_encoder(compendium, dr_models.AdversarialVAE, "run", trainer=cpu | {"max_epochs": 1}, **given)
    encoder = train_encoder(compendium, "avae", "run", resume=True, trainer=cpu | {"max_epochs": 2})
    assert encoder.frozen.config["architecture"]["name"] == "variational_on_genes"
    assert RunFolder(Path("checkpoints/run")).load("last")["epoch"] == 2


@pytest.mark.parametrize("way", ["python", "command"])
def test_resuming_keeps_the_trainers_settings(way, compendium, command):
    trainer = {"accumulate_grad_batches": 2, "precision": 32, "max_steps": 99, "max_epochs": 2}
    small = {"n_latent": 4, "hidden": [8], "batch_size": 32}
    train_encoder(compendium, "ae_plain", "unbroken", trainer=trainer, **small)
    train_encoder(compendium, "ae_plain", "run", trainer=trainer | {"max_epochs": 1}, **small)
    if way == "python":
        train_encoder(compendium, "ae_plain", "run", resume=True, trainer={"max_epochs": 2})
    else:
        command("train", "name=run", "resume=true", "trainer.max_epochs=2")
    run, unbroken = (RunFolder(Path("checkpoints", name)) for name in ("run", "unbroken"))
    assert run.settings()["trainer"] == unbroken.settings()["trainer"]
    torch.testing.assert_close(run.load("last")["state_dict"], unbroken.load("last")["state_dict"])
