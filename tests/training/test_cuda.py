"""The networks on the stand-in for CUDA: the CPU's results, within budgets of launches, syncs and memory."""

from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.distributed as dist
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.strategies import DDPStrategy
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.testing._internal.distributed.fake_pg import FakeStore

from dr_models import AdversarialVAE, Autoencoder, PlainAutoencoder, UserError
from dr_models.cli.settings import compose_settings
from dr_models.compendium.settings import DataSettings
from dr_models.compendium.splits import Part
from dr_models.evaluation.run import evaluate_run
from dr_models.models.ranger import LOOKAHEAD_STEPS
from dr_models.training.run import train

ON_GPU = "trainer.accelerator=gpu"


@pytest.fixture
def holed(altered):
    def make_holes(values, samples):
        values[::7, :50] = np.nan

    return f"data.path={altered(make_holes)}"


def assert_same_weights(run, other, atol):
    torch.testing.assert_close(
        run.load("last")["state_dict"], other.load("last")["state_dict"], rtol=0, atol=atol
    )


@pytest.mark.parametrize("model", ["ae", "ae_plain", "avae"])
def test_training_resuming_and_evaluating_agree_with_the_cpu(
    model, fit, evaluate, holed, strict_cuda, monkeypatch
):
    monkeypatch.setattr("dr_models.report.page.Report.figure", lambda *_: None)  # rendering is slow
    settings = holed, "trainer.max_epochs=2", "trainer.precision=32"
    on_cpu = fit(model, *settings, name="cpu")
    with strict_cuda() as ledger:
        held = fit(model, *settings, ON_GPU, "data.stream=false", name="held")
        fit(model, *settings, ON_GPU, "data.stream=true", "trainer.max_steps=8", name="streamed")
        streamed = fit(model, *settings, ON_GPU, "data.stream=true", "resume=true", name="streamed")
        assert streamed.load("last")["global_step"] == 12
        n_launches = ledger.counts["launches"]
        metrics = evaluate_run(held.path)
        assert 0 < n_launches < ledger.counts["launches"]
    assert_same_weights(held, on_cpu, atol=1e-5)
    assert_same_weights(streamed, held, atol=0)
    assert metrics["test"] == pytest.approx(evaluate(on_cpu)["test"], abs=1e-3)


class RunningCounts(Callback):
    def __init__(self, ledger):
        self.ledger, self.totals = ledger, []

    def on_train_batch_end(self, *_):
        self.totals.append(Counter(self.ledger.counts))


@pytest.fixture
def count_steps(small, strict_cuda, tmp_path, monkeypatch):
    """What the steps after the first cost, in the default precision, with all that Lightning adds."""
    monkeypatch.chdir(tmp_path)

    def run(model, n_steps, *overrides):
        words = *small(model), ON_GPU, "model.batch_size=8", f"trainer.max_steps={n_steps}", *overrides
        with strict_cuda(n_gpus=2) as ledger:
            train(compose_settings("train", *words) | {"callbacks": [counts := RunningCounts(ledger)]})
        return [after - before for before, after in pairwise(counts.totals)]

    return run


@pytest.mark.parametrize(("model", "most"), [("ae", 100), ("ae_plain", 65), ("avae", 170)])
def test_a_step_keeps_to_its_budget(model, most, count_steps, monkeypatch):
    # As at the paper's size, the layers differ in width, and `ae` has three rates.
    monkeypatch.setattr("dr_models.models.ae._FULL_RATE_INPUTS", 4)
    steps = count_steps(model, LOOKAHEAD_STEPS, *["model.hidden=[64]"] * (model != "ae"))
    assert 0 < max(step["launches"] for step in steps) <= most
    assert sum(step["syncs"] for step in steps) == 0


def test_streamed_rows_with_missing_values_need_no_sync(count_steps, holed):
    steps = count_steps("ae", LOOKAHEAD_STEPS, holed, "data.stream=true")
    # On average, since the next batch is read meanwhile.
    assert 0 < sum(step["launches"] for step in steps) / len(steps) <= 125
    assert sum(step["syncs"] for step in steps) == 0


def test_ranks_do_not_wait_for_each_other_in_every_step(count_steps, monkeypatch):
    """This is the first of two ranks, in a process group that exchanges nothing."""
    monkeypatch.setattr("dr_models.training.checkpoints._SECONDS_BETWEEN_VOTES", 1e6)
    for name, value in {"LOCAL_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(DDPStrategy, "broadcast", lambda self, value, src=0: value)
    monkeypatch.setattr(
        DDPStrategy, "_register_ddp_hooks", lambda self: self.model.register_comm_hook(None, noop_hook)
    )
    dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        steps = count_steps("ae", 12, "trainer.devices=2")
    finally:
        dist.destroy_process_group()
    # The steps between votes grow fourfold, up to a second's worth.
    waiting = [number for number, step in enumerate(steps, 2) if step["syncs"] or step["collectives"]]
    assert waiting == [2, 6]


@pytest.mark.parametrize(
    "model",
    [
        PlainAutoencoder(hidden=[1024]),
        AdversarialVAE(on_genes=True),
        Autoencoder(),
        AdversarialVAE(),
    ],
)
def test_the_papers_networks_fit_16_gb(model, strict_cuda):
    with strict_cuda(n_bytes=15 * 10**9):  # CUDA itself takes some of the card
        model.trainer = Trainer(accelerator="gpu", devices=1, logger=False)
        parts, device = np.full(97_850, Part.TRAINING), model.trainer.strategy.root_device
        data = SimpleNamespace(parts=parts, device=device, settings=DataSettings())
        budget = model.memory_budget(data, 19_863, has_weights=False)
    assert budget.may_hold(139_786 * 2049 * 4)  # the scores of `ae`


def test_a_resumed_run_is_not_charged_for_its_pca(fit, strict_cuda):
    fit("ae", "trainer.max_epochs=1")
    with strict_cuda(n_bytes=10**6):
        with pytest.raises(UserError, match="Most goes to the PCA"):
            fit("ae", ON_GPU, name="new")
        assert fit("ae", ON_GPU, "resume=true", "trainer.max_epochs=2").load("last")["epoch"] == 2


def test_evaluate_says_when_the_gpu_is_too_small(fit, strict_cuda):
    run = fit("ae", "trainer.max_epochs=0")
    with strict_cuda(n_bytes=10**5), pytest.raises(UserError, match=r"out of memory.*accelerator=cpu"):
        evaluate_run(run.path)
