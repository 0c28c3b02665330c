import errno
import os
import shutil
import signal

import numpy as np
import pytest
import torch

from dr_models import UserError
from dr_models.models.gradient import GradientModel


def assert_same_weights(first, second, atol=0):
    for which in ("best", "last"):
        torch.testing.assert_close(
            first.load(which)["state_dict"], second.load(which)["state_dict"], rtol=0, atol=atol
        )


@pytest.mark.parametrize("model", ["ae", "avae", "ae_plain"])
def test_stops_and_more_epochs_end_as_an_unbroken_run(model, fit, monkeypatch):
    unbroken, step = fit(model, "trainer.max_epochs=4", name="unbroken"), GradientModel.training_step
    stops = {2: signal.SIGTERM, 5: signal.SIGINT, 8: signal.SIGTERM}  # 6 steps an epoch

    def interrupted(self, batch):
        if number := stops.get(self.global_step):
            os.kill(os.getpid(), number)
        return step(self, batch)

    monkeypatch.setattr(GradientModel, "training_step", interrupted)
    for resume, number in zip(("false", "true", "true"), stops.values(), strict=True):
        with pytest.raises(SystemExit) as stop:
            fit(model, f"resume={resume}")
        assert stop.value.code == 128 + number
    fit(model, "resume=true", "trainer.max_steps=14")
    fit(model, "resume=true")
    fit(model, "resume=true")
    resumed = fit(model, "resume=true", "trainer.max_epochs=4")
    torch.testing.assert_close(
        resumed.load("last")["state_dict"], unbroken.load("last")["state_dict"], rtol=0, atol=0
    )
    assert resumed.load("last")["global_step"] == 24


def test_a_full_disk_loses_only_the_unsaved_work(fit, monkeypatch):
    unbroken, run = fit("avae", name="unbroken"), fit("avae", "trainer.max_epochs=1")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        save = torch.save
        patch.setattr(torch, "save", lambda *arguments: (patch.setattr(os, "fsync", full), save(*arguments)))
        with pytest.raises(UserError, match=r"ckpt \(No space.*resume=true"):
            fit("avae", "resume=true")
    assert run.load("last")["epoch"] == 1
    assert_same_weights(fit("avae", "resume=true"), unbroken)


@pytest.mark.parametrize(
    "change", ["model.n_latent=4", "model.lr=0.1", "data.split=study", "seed=1", "model.batch_size=8"]
)
def test_a_changed_run_is_refused_by_name(change, fit):
    before = (fit("ae", "trainer.max_epochs=1").path / "last.ckpt").read_bytes()
    with pytest.raises(UserError, match=change.partition("=")[0] + " was"):
        fit("ae", "resume=true", change)
    with open("checkpoints/run/last.ckpt", "rb") as file:  # noqa: PTH123
        assert file.read() == before


def test_changed_data_are_refused_and_a_moved_file_is_not(fit, altered, compendium):
    unbroken = fit("ae", name="unbroken")
    fit("ae", "trainer.max_epochs=1")
    with pytest.raises(UserError, match="expression values"):
        fit("ae", "resume=true", f"data.path={altered(lambda values, samples: values.put(5, 1))}")
    shutil.copy(compendium, "moved.h5")
    shutil.rmtree(".dr_models_cache")
    assert_same_weights(fit("ae", "resume=true", "data.path=moved.h5"), unbroken)


def test_a_run_is_never_overwritten(fit):
    run = fit("pca")
    with pytest.raises(UserError, match="already exists"):
        fit("pca")
    with pytest.raises(UserError, match="no run"):
        fit("pca", "resume=true", name="typo")
    with run.claimed(), pytest.raises(UserError, match="Another process"):
        fit("pca", "resume=true")


def test_ica_takes_more_runs_later(fit):
    first = fit("cica", "model.n_runs=3").load("best")["details"]["runs"]
    more = fit("cica", "resume=true")
    assert more.load("best")["details"]["runs"][:3] == first
    assert_same_weights(more, fit("cica", name="at-once"))


def test_init_from_fine_tunes_without_testing_on_what_was_seen(fit):
    parent = fit("ae_plain", "model.lr=0.02", name="parent")
    child = fit("ae_plain", "init_from=checkpoints/parent", "seed=1", "trainer.max_epochs=0")
    torch.testing.assert_close(child.load("last")["state_dict"], parent.load("best")["state_dict"])
    splits = [(run.path / "split.tsv").read_text().splitlines() for run in (parent, child)]
    assert all(
        ours.endswith("training") for theirs, ours in zip(*splits, strict=True) if theirs.endswith("training")
    )
    with pytest.raises(UserError, match=r"model\.n_latent=8"):
        fit("ae_plain", "init_from=checkpoints/parent", "model.n_latent=4", name="other")


def test_divergence_keeps_the_earlier_checkpoint(fit, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        fit("ae_plain", "model.lr=1e4")
    kept = torch.load(tmp_path / "checkpoints/run/last.ckpt", weights_only=True)
    assert all(weight.isfinite().all() for weight in kept["state_dict"].values())


def test_stops_early(fit):
    assert fit("ae", "model.lr=1e-9", "model.patience=2", "trainer.max_epochs=50").load("last")["epoch"] == 2


def test_a_job_that_cannot_fit_is_refused_up_front(fit):
    with pytest.raises(UserError, match=r"needs about .* GB .*layer sizes"):
        fit("ae_plain", "model.hidden=[2000000,2000000]")


def test_init_from_follows_a_shift_and_honours_exclusions(fit, evaluate, altered):
    before = evaluate(fit("ae", name="parent"))["test"]["mse"]
    shifts = np.random.default_rng(0).normal(size=400)
    shifted = altered(lambda values, samples: values.__iadd__(shifts))
    child = fit(
        "ae", "init_from=checkpoints/parent", f"data.path={shifted}", "data.seed=0", "trainer.max_epochs=0"
    )
    assert evaluate(child)["test"]["mse"] < before + 1  # the shift alone would add about 7
    with pytest.raises(UserError, match="exclude_studies keeps out"):
        fit("ae", "init_from=checkpoints/parent", "data.exclude_studies=[SIM00001]", name="other")


def test_lightnings_time_limit_holds(fit):
    run = fit("ae", "+trainer.max_time=00:00:00:00", "trainer.max_epochs=50", "model.patience=50")
    assert run.load("last")["epoch"] < 2
    assert fit("ae", "resume=true").load("last")["epoch"] == 3


def test_a_stop_waits_for_the_accumulated_gradients(fit, monkeypatch):
    accumulate, step = "+trainer.accumulate_grad_batches=4", GradientModel.training_step
    unbroken = fit("avae", accumulate, name="unbroken")

    def interrupted(self, batch):
        if self.progress.step == 8:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self, batch)

    monkeypatch.setattr(GradientModel, "training_step", interrupted)
    with pytest.raises(SystemExit):
        fit("avae", accumulate)
    assert_same_weights(fit("avae", accumulate, "resume=true"), unbroken)
