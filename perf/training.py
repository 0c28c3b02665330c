"""Training on a CPU: the speed of a step, and the quality reached on the real compendium."""

import json
import shutil

import ordinary
import runs
import torch
from measure import print_table, run_parts, timed
from torch.utils.flop_counter import FlopCounterMode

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


if __name__ == "__main__":
    run_parts(steps, quality, head_start)
