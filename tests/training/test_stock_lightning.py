"""The models and the data module under a Trainer that knows nothing of this package."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, EMAWeightAveraging, LearningRateFinder, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger

import dr_models
from dr_models import Autoencoder, CompendiumDataModule, UserError, export_encoder, load_encoder
from dr_models.models.checkpoint import read_checkpoint

NETWORK = {"n_latent": 8, "batch_size": 32}
MODELS = {
    "Autoencoder": NETWORK | {"n_axes": 32},
    "PlainAutoencoder": NETWORK | {"hidden": [32]},
    "AdversarialVAE": NETWORK | {"n_axes": 32, "hidden": [32]},
    "ConsensusICAModel": {"n_components": 6, "n_runs": 5},
    "PCAModel": {"n_latent": 8},
    "ProgramsModel": {"n_latent": 8},
}


@pytest.fixture
def stock(compendium, tmp_path, monkeypatch):
    """Fit a new model on a new data module, with seed 0."""
    monkeypatch.chdir(tmp_path)

    def fit(name, ckpt_path=None, **options):
        torch.manual_seed(0)
        model = getattr(dr_models, name)(**MODELS[name])
        trainer = Trainer(
            **{"accelerator": "cpu", "max_epochs": 3, "logger": False, "enable_progress_bar": False} | options
        )
        trainer.fit(model, datamodule=CompendiumDataModule(compendium), ckpt_path=ckpt_path)
        return model

    return fit


@pytest.mark.parametrize("name", MODELS)
def test_fits_saves_loads_and_exports(name, stock, compendium):
    best = ModelCheckpoint("saved", monitor="val_loss")
    callbacks = [best, EarlyStopping("validation/mse")]
    options = {"accumulate_grad_batches": 2, "log_every_n_steps": 1, "enable_progress_bar": True}
    fitted = stock(name, logger=CSVLogger("logs"), callbacks=callbacks, **options)
    assert pd.read_csv("logs/lightning_logs/version_0/metrics.csv")["val_loss"].min() == pytest.approx(
        float(best.best_model_score)
    )
    model, data = type(fitted).load_from_checkpoint(best.best_model_path), CompendiumDataModule(compendium)
    assert model.hparams == fitted.hparams
    encoder = load_encoder(export_encoder(model, data, "encoder"))
    test = dr_models.read_expression(compendium)[data.parts == 2].to_numpy()
    errors = (encoder.inverse_transform(encoder.transform(test)) - test) / encoder.frozen.scale
    (scores,) = Trainer(accelerator="cpu", logger=False).test(model, datamodule=data, verbose=False)
    assert scores["test/mse"] == pytest.approx(np.square(errors).mean(), rel=1e-4)


@pytest.mark.parametrize(("name", "model"), [("AdversarialVAE", "avae"), ("PlainAutoencoder", "ae_plain")])
def test_the_command_is_the_same_fit(name, model, stock, fit):
    ours = fit(model, "+trainer.accumulate_grad_batches=2").load("last")["state_dict"]
    torch.testing.assert_close(
        stock(name, accumulate_grad_batches=2, enable_checkpointing=False).state_dict(), ours, rtol=0, atol=0
    )


@pytest.mark.parametrize("when", [{"every_n_train_steps": 2}, {"every_n_epochs": 1}])
@pytest.mark.parametrize("limit", [{}, {"max_steps": 17}])
def test_any_checkpoint_resumes_exactly(when, limit, stock):
    every = ModelCheckpoint("saved", save_top_k=-1, **when)
    unbroken = stock("AdversarialVAE", callbacks=[every], **limit)
    saved = sorted(Path("saved").iterdir())
    assert len(saved) >= 3
    for path in saved[:4]:
        with pytest.warns(UserWarning, match="callbacks used to create the checkpoint"):
            resumed = stock("AdversarialVAE", path, enable_checkpointing=False, **limit)
        torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_two_stock_ranks_match_one(stock, compendium):
    Path("script.py").write_text(
        "import torch, pytorch_lightning as pl, dr_models as dr\n"
        f"for name, settings in { ({name: MODELS[name] for name in ('Autoencoder', 'PCAModel')}) }.items():\n"
        "    torch.manual_seed(0)\n"
        "    trainer = pl.Trainer(max_epochs=3, accelerator='cpu', devices=2, strategy='ddp', logger=False)\n"
        f"    trainer.fit(getattr(dr, name)(**settings), dr.CompendiumDataModule('{compendium}'))\n"
        "    trainer.save_checkpoint(f'{name}.ckpt')\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True, timeout=300)
    for name in ("Autoencoder", "PCAModel"):
        two = getattr(dr_models, name).load_from_checkpoint(f"{name}.ckpt")
        one = stock(name, enable_checkpointing=False)
        torch.testing.assert_close(two.state_dict(), one.state_dict(), rtol=0, atol=1e-4)
        assert two.progress.history[-1]["validation/mse"] == pytest.approx(
            one.progress.history[-1]["validation/mse"], rel=1e-4
        )


def test_a_model_meets_only_the_split_that_it_was_fitted_on(stock, compendium):
    model, other = stock("Autoencoder"), CompendiumDataModule(compendium, seed=1)
    with pytest.raises(UserError, match="other training samples"):
        export_encoder(model, other, "encoder")
    with pytest.raises(UserError, match="other training samples"):
        Trainer(accelerator="cpu", logger=False).test(model, datamodule=other)
    with pytest.raises(UserError, match="not fitted"):
        export_encoder(Autoencoder(), other, "encoder")


def test_a_fine_tuned_model_is_exported_by_its_run(fit, compendium):
    run = fit("ae", f"init_from={fit('ae', name='parent').path}")
    model = Autoencoder.load_from_checkpoint(run.path / "best.ckpt")
    with pytest.raises(UserError, match="fine-tuned"):
        export_encoder(model, CompendiumDataModule(compendium), "encoder")


def test_an_export_replaces_only_an_encoder_and_only_when_told(stock, compendium):
    model, data = stock("PCAModel"), CompendiumDataModule(compendium)
    export_encoder(model, data, "encoder", name="first")
    with pytest.raises(UserError, match="overwrite=True"):
        export_encoder(model, data, "encoder")
    assert load_encoder(export_encoder(model, data, "encoder", overwrite=True)).frozen.name == "encoder"
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    with pytest.raises(UserError, match="already exists"):
        export_encoder(model, data, "mine", overwrite=True)


def test_damage_that_torch_misses_is_refused(stock):
    model = stock("Autoencoder", callbacks=[saved := ModelCheckpoint("saved")])
    path, some_weights = Path(saved.best_model_path), model.network.axes.numpy().tobytes()[:4096]
    path.write_bytes(path.read_bytes().replace(some_weights, bytes(4096)))
    assert not torch.load(path)["state_dict"]["network.axes"][0].any()
    with pytest.raises(UserError, match="damaged"):
        read_checkpoint(path)
    with pytest.raises(UserError, match="damaged"):
        Autoencoder.load_from_checkpoint(saved.best_model_path)
    with pytest.raises(UserError, match="damaged"):
        stock("Autoencoder", saved.best_model_path, enable_checkpointing=False)


def test_the_command_takes_loggers_and_callbacks(fit):
    stop = "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val_loss,min_delta:9,patience:1}"
    keep = "+callbacks.keep._target_=pytorch_lightning.callbacks.ModelCheckpoint"
    run = fit("ae", "logger=csv", f"+callbacks.stop={stop}", keep, "trainer.max_epochs=9")
    assert pd.read_csv(run.path / "csv/version_0/metrics.csv")["validation/mse"].notna().sum() == 3
    (snapshot,) = (run.path / "snapshots").iterdir()
    assert Autoencoder.load_from_checkpoint(snapshot).progress.epoch == run.load("last")["epoch"] == 2
    assert Autoencoder.load_from_checkpoint(run.path / "best.ckpt").network.n_latent == 8


@pytest.mark.filterwarnings("ignore")
def test_callbacks_that_copy_or_restore_the_weights_work(compendium, tmp_path):
    finder = LearningRateFinder(1e-3, 1e-2, num_training_steps=25, early_stop_threshold=None)
    average = EMAWeightAveraging(decay=0.5)
    for callback in (finder, average):
        model = dr_models.PlainAutoencoder(n_latent=8, hidden=[16], batch_size=16, lr=1e-2)
        trainer = Trainer(
            accelerator="cpu", max_epochs=4, callbacks=[callback], logger=False, default_root_dir=tmp_path
        )
        trainer.fit(model, dr_models.CompendiumDataModule(compendium, cache=tmp_path))
        scores = [record["validation/mse"] for record in model.progress.history]
        assert scores[-1] < scores[-3]
    assert len(list(average._average_model.parameters())) == len(list(model.parameters()))
    with pytest.raises(dr_models.UserError, match="not that of PCAModel"):
        dr_models.PCAModel.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)


def test_a_setting_that_lightning_refuses_late_is_a_plain_error(fit):
    stopping = [
        "+callbacks.stop._target_=pytorch_lightning.callbacks.EarlyStopping",
        "+callbacks.stop.monitor=typo",
    ]
    with pytest.raises(dr_models.UserError, match=r"Lightning stopped.*typo"):
        fit("ae", *stopping)
