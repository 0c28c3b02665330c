"""The networks on a GPU: agreement with the CPU, and speed at the paper's size. All data are simulated.

Each result is printed as it comes, and a part that fails does not stop the others. `long_run`, `profile` and
`peer` run only when named.
"""

import functools
import shutil
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import ordinary
import runs
import torch
from gpu import check, run_on_gpu
from large_batch import LARGE_BATCH
from measure import WORK, timed
from pytorch_lightning import Callback

from dr_models.data.compendium import open_compendium, write_compendium
from dr_models.training.folder import RunFolder

NETWORKS = ("ae", "ae_plain", "avae")
SMALL = 1500, 600
# `ae` and `avae` train on scores, so on these fewer genes their steps are those of the paper's size.
NARROW = 50_000, 2400
PAPERS_AE = "model=ae", "model.n_latent=1024"
PAPERS_EPOCHS = 540
BATCH = 1024


def say(line: str) -> None:
    print(line, flush=True)


def check_mse(what: str, ours: RunFolder, theirs: RunFolder, most: float) -> None:
    found, expected = (runs.history(folder)[-1]["validation/mse"] for folder in (ours, theirs))
    check(f"{what}, MSE {found:.5f} against {expected:.5f}", abs(found / expected - 1), most)


def with_holes(path: Path) -> Path:
    """A copy in which every seventh sample lacks a tenth of the genes."""
    whole, holed = open_compendium(path), path.with_stem(f"{path.stem}-holed")
    measured = np.ones(whole.shape, bool)
    measured[::7, ::10] = False
    holed.unlink(missing_ok=True)
    with write_compendium(holed, whole.genes, whole.samples) as writer:
        writer.append(np.array(whole.memory_map()), measured)
    return holed


def small_run(model: str, way: str, data: Path, *overrides: str) -> RunFolder:
    settings = f"model={model}", "model.n_latent=32", "trainer.max_epochs=8"
    return runs.run(f"small-{model}-{way}", data, *settings, *overrides)


class EpochClock(Callback):
    """Times whole epochs, with their validation and checkpoints."""

    def __init__(self) -> None:
        self.made, self.starts = time.perf_counter(), []

    def on_train_epoch_start(self, trainer, model) -> None:
        self.starts.append(ordinary.now())
        self.n_steps = trainer.num_training_batches


def timed_run(label: str, data: Path, n_epochs: int, *overrides: str) -> tuple[RunFolder, float, float]:
    """The run, its seconds before the first step, and those of its median epoch."""
    settings = *overrides, f"trainer.max_epochs={n_epochs}", "model.patience=null"
    folder = runs.run(
        label.replace(", ", "-").replace(" ", "-"), data, *settings, callbacks=[clock := EpochClock()]
    )
    first, *epochs = (end - start for start, end in pairwise(clock.starts))
    set_up, epoch, speed = clock.starts[0] - clock.made, statistics.median(epochs), runs.speed(folder)
    step = 1000 * int((folder.path / "split.tsv").read_text().count("training")) / speed / clock.n_steps
    say(
        f"{label}: {step:.2f} ms a step, {speed:,.0f} samples/s; set-up {set_up:.1f} s, "
        f"first epoch {first:.2f} s, later ones {epoch:.3f} s"
    )
    return folder, set_up, epoch


def agreement() -> None:
    """Against the CPU, with missing values. The noise differs between the two, so the MSE may a little."""
    data = with_holes(runs.simulated(*SMALL))
    for model in (*NETWORKS, "pca"):
        run = functools.partial(small_run, model)
        on_cpu, default = run("cpu", data, "trainer.accelerator=cpu"), run("default", data)
        check_mse(f"{model}, default precision", default, on_cpu, 0.02)
        if model in NETWORKS:
            check_mse(f"{model}, float32", run("float32", data, "trainer.precision=32"), on_cpu, 0.02)
            check_mse(
                f"{model}, streamed against held", run("streamed", data, "data.stream=true"), default, 1e-3
            )
            run("resumed", data, "trainer.max_steps=31")
            resumed = run("resumed", data, "resume=true")
            ours, theirs = (folder.load("last")["state_dict"] for folder in (resumed, default))
            gap = max(float((ours[name] - theirs[name]).abs().max()) for name in theirs)
            check(f"{model}, weights of a resumed run against an unbroken one", gap, 1e-4)
        expected = runs.evaluate_run(default.path, runs.CACHE, accelerator="cpu")["test"]
        found = runs.evaluate(default)["test"]
        check(f"{model}, evaluate", max(abs(found[name] - value) for name, value in expected.items()), 1e-4)


def paper_size() -> None:
    """Default settings at the paper's size, from an empty cache. The goal is 540 epochs of `ae` in 180 s."""
    seconds, data = timed(lambda: runs.simulated(*runs.PAPER))
    say(f"{runs.PAPER[0]:,} x {runs.PAPER[1]:,} values were ready in {seconds:.0f} s")
    shutil.rmtree(WORK / "paper-cache", ignore_errors=True)
    for model in NETWORKS:
        n_epochs = 12 if model == "ae" else 4
        *_, epoch = timed_run(f"paper, {model}", data, n_epochs, f"model={model}", "data.cache=paper-cache")
        say(f"  {PAPERS_EPOCHS} epochs would take {PAPERS_EPOCHS * epoch:.0f} s, after the set-up")
    say(f"At most {torch.cuda.max_memory_allocated() / 1e9:.1f} GB were allocated on the GPU")


def narrow_run(label: str, *overrides: str) -> RunFolder:
    return timed_run(label, runs.simulated(*NARROW), 8, f"model.batch_size={BATCH}", *overrides)[0]


def compiled() -> None:
    """Compiled against eager steps of the paper's size. The first epoch includes compiling."""
    eager = narrow_run("ae, eager", *PAPERS_AE)
    narrow_run("ae, large batch", *PAPERS_AE, *LARGE_BATCH)
    for mode in ("true", "cuda_graphs"):
        folder = narrow_run(f"ae, compile {mode}", *PAPERS_AE, f"model.compile={mode}")
        check_mse(f"ae, compile={mode} against eager", folder, eager, 0.02)
    eager = narrow_run("avae, eager", "model=avae")
    folder = narrow_run("avae, compile cuda_graphs", "model=avae", "model.compile=cuda_graphs")
    check_mse("avae, compile=cuda_graphs against eager", folder, eager, 0.02)


def two_gpus() -> None:
    """Two GPUs against one."""
    if torch.cuda.device_count() < 2:
        say("Skipped: this machine has one GPU.")
        return
    two, data = ("trainer=ddp", "trainer.devices=2"), with_holes(runs.simulated(*SMALL))
    one = small_run("avae", "one", data, "trainer.precision=32")
    check_mse(
        "avae with missing values", small_run("avae", "two", data, "trainer.precision=32", *two), one, 1e-3
    )
    settings = runs.simulated(*NARROW), *PAPERS_AE, *LARGE_BATCH, "trainer.max_epochs=12"
    one, both = runs.run("one-gpu", *settings), runs.run("two-gpus", *settings, *two)
    check_mse("ae at a large batch", both, one, 0.02)
    say(f"  {runs.speed(one):,.0f} samples/s on one GPU, and {runs.speed(both):,.0f} on two")


def long_run() -> None:
    """The paper's 540 epochs of `ae`, and `evaluate`."""
    data = runs.simulated(*runs.PAPER)
    seconds, (folder, set_up, _) = timed(
        lambda: timed_run("long", data, PAPERS_EPOCHS, "data.cache=paper-cache")
    )
    say(f"{PAPERS_EPOCHS} epochs took {seconds - set_up:.0f} s, after {set_up:.0f} s of set-up")
    seconds, metrics = timed(lambda: runs.evaluate_run(folder.path, WORK / "paper-cache"))
    ours, pca = metrics["test"]["mse"], metrics["pca"]["test"]["mse"]
    say(f"evaluate took {seconds:.0f} s; the test MSE is {ours:.4f}, and PCA's {pca:.4f}")


def profile() -> None:
    """Where the host and the GPU spend the third epoch of `ae`."""
    profiler = torch.profiler.profile()

    class ThirdEpoch(Callback):
        def on_train_epoch_start(self, trainer, model) -> None:
            if trainer.current_epoch in (2, 3):
                (profiler.start if trainer.current_epoch == 2 else profiler.stop)()

    settings = *PAPERS_AE, f"model.batch_size={BATCH}", "trainer.max_epochs=4"
    runs.run("profile", runs.simulated(*NARROW), *settings, callbacks=[ThirdEpoch()])
    for order in ("self_device_time_total", "self_cpu_time_total"):
        say(profiler.key_averages().table(sort_by=order, row_limit=15, max_name_column_width=40))


def peer() -> None:
    """Against an ordinary Lightning script, at the paper's size."""
    for model in NETWORKS:
        settings = f"model={model}", "data.cache=paper-cache"
        folder, *_ = timed_run(f"peer, {model}", runs.simulated(*runs.PAPER), 4, *settings)
        theirs = ordinary.samples_per_second(*runs.reopen(folder), n_steps=100)
        say(f"  {runs.speed(folder) / theirs:.1f} times the script's {theirs:,.0f} samples/s")


if __name__ == "__main__":
    usual = agreement, paper_size, two_gpus, compiled
    sys.argv[1:] = sys.argv[1:] or [part.__name__ for part in usual]
    run_on_gpu(*usual, long_run, profile, peer)
