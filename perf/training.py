"""Training on a CPU: the speed of a step, and the quality reached on the real compendium."""

import json
import shutil

import numpy as np
import ordinary
import runs
import torch
from measure import print_table, run_parts, timed
from torch.utils.flop_counter import FlopCounterMode

from dr_models import CompendiumDataModule, load_encoder, read_expression

PLAIN = ("model=ae_plain", "model.n_latent=64", "model.hidden=[512]")  # the probe in the methods


def product_rate() -> float:
    square = torch.randn(3072, 3072)
    return 2 * len(square) ** 3 / timed(lambda: square @ square, 6)[0]


def steps() -> None:
    data, rows = runs.simulated(5852, 10_860), []  # 4,096 training rows
    for name, settings in {"ae_plain": PLAIN, "avae": ("model=avae",)}.items():
        for size in (512, 128):
            rate = product_rate()
            folder = runs.run("steps", data, *settings, f"model.batch_size={size}", "trainer.max_epochs=3")
            (model, module), ours = runs.reopen(folder), runs.speed(folder)
            batches = module.train_dataloader()
            reading, _ = timed(lambda: sum(1 for _ in batches), 2)
            with FlopCounterMode(display=False) as counter:
                model.objective(model.losses(next(iter(batches)))).backward()
            theirs = ordinary.samples_per_second(model, module, n_steps=4096 // size)
            row = {"model": name, "batch": size, "samples/s": ours, "products, GFLOP/s": rate / 1e9}
            row["share of that"] = ours * counter.get_total_flops() / size / rate
            row["reading, share of epoch"] = reading * ours / len(batches.order)
            rows.append(row | {"ordinary script": theirs, "ratio": ours / theirs})
    print_table("Training steps on 10,860 simulated genes; reading is timed alone, streamed", rows)


def quality() -> None:
    settings = {
        "ae, 64": ["model.n_latent=64"],
        "ae": [],
        "avae": ["model=avae"],
        "cica": ["model=cica"],
    }
    rows = []
    for label, overrides in settings.items():
        seconds, folder = timed(lambda: runs.run(label.replace(", ", "-"), runs.real(), *overrides))
        evaluating, metrics = timed(lambda: runs.evaluate(folder))
        pca = {f"PCA's {name}": metrics["pca"]["test"][name] for name in ("mse", "r_difference_95")}
        rows.append(
            {
                "model": label,
                "latents": metrics["n_latent"],
                "training, s": seconds,
                "evaluating, s": evaluating,
            }
        )
        rows[-1] |= pca | metrics["test"]
    print_table("Test figures on the real compendium", rows)


def head_start() -> None:
    """Both start with an empty cache; Python and its imports have started."""
    data, cache = runs.real(), "data.cache=head-start"
    shutil.rmtree(runs.WORK / "head-start", ignore_errors=True)
    plain, folder = timed(
        lambda: runs.run("plain", data, cache, *PLAIN, "trainer.max_epochs=100", "model.patience=100")
    )
    result = json.loads((folder.path / "result.json").read_bytes())
    shutil.rmtree(runs.WORK / "head-start")
    ours, folder = timed(lambda: runs.run("start", data, cache, "model.n_latent=64", "trainer.max_epochs=0"))
    row = {
        "ae_plain's best": result["validation"]["mse"],
        "at epoch": result["best_epoch"],
        "100 epochs, s": plain,
    }
    row |= {
        "ae at the start": runs.history(folder)[0]["validation/mse"],
        "ae, s": ours,
        "ratio": plain / ours,
    }
    print_table("Validation MSE at 64 latents on the real compendium", [row])


def missing_genes() -> None:
    """Uses the encoders that `quality` exported."""
    rng, rows = np.random.default_rng(0), []
    for name in ("ae-64", "ae", "avae", "cica"):
        folder = runs.WORK / "checkpoints" / name
        encoder, found = (
            load_encoder(folder / "encoder"),
            CompendiumDataModule(runs.real(), cache=runs.CACHE).survey,
        )
        is_whole = np.bitwise_count(found.measured).sum(1) == found.compendium.shape[1]
        study = read_expression(runs.real())[is_whole & (runs.RunFolder(folder).parts(found) == 2)]
        exact = encoder.transform(study)
        for share in (0.05, 0.3, 0.45):
            holed = study.loc[:, rng.random(study.shape[1]) > share]
            means = holed.reindex(columns=study.columns).fillna(
                dict(zip(study.columns, encoder.frozen.mean, strict=True))
            )
            errors = (
                np.sqrt(np.median(np.square(encoder.transform(x) - exact).mean(0) / exact.var(0)))
                for x in (holed, means)
            )
            rows.append(
                {"model": name, "missing": share, **dict(zip(("filled", "gene means"), errors, strict=True))}
            )
    print_table("The median latent's error on complete test samples, in its standard deviations", rows)


if __name__ == "__main__":
    run_parts(steps, quality, head_start, missing_genes)
