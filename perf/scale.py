"""Time and memory at the paper's size, on simulated data. `paper_size` needs 15 GB of disk."""

import sys

import numpy as np
import runs
from measure import DR_MODELS, WORK, print_table, run_parts, run_process

_PREPARE = """
import time, numpy as np
from dr_models import r_difference_95
rng = np.random.default_rng(0)
x = rng.standard_normal((5000, 30), np.float32) @ rng.standard_normal((30, 19863), np.float32)
y = x + 3 * rng.standard_normal(x.shape, np.float32)
def with_numpy(x, y):
    gaps = np.corrcoef(x.T)
    gaps -= np.corrcoef(y.T)
    return np.percentile(np.abs(gaps[np.triu(np.ones(gaps.shape, bool), 1)]), 95, overwrite_input=True)
start = time.perf_counter()
"""


def correlations() -> None:
    rows = []
    for function in ("r_difference_95", "with_numpy"):
        ending = f"np.save('result.npy', [{function}(x, y), time.perf_counter() - start])"
        usage = run_process(sys.executable, "-c", _PREPARE + ending, cwd=WORK)
        value, seconds = np.load(WORK / "result.npy")
        rows.append(
            {
                "way": function,
                "result": f"{value:.7f}",
                "s": seconds,
                "GB, with 0.8 of inputs": usage.private_gb,
            }
        )
    print_table("R-difference95th on 5,000 x 19,863", rows)


def one_epoch(n_samples: int) -> None:
    data, rows = runs.simulated(n_samples, runs.PAPER[1]), []
    for model in ("ae", "avae", "ae_plain"):
        folder = runs.fresh(f"{model}-{n_samples}")
        settings = f"model={model}", "model.batch_size=1024", "data.stream=true", "trainer.max_epochs=1"
        training = run_process(DR_MODELS, "train", f"name={folder.path.name}", f"data.path={data}", *settings)
        row = {"model": model, "epoch, ms a sample": 1000 / runs.speed(folder)}
        row |= {"train, s": training.seconds, "train, GB": training.private_gb}
        if n_samples == runs.PAPER[0]:
            evaluating = run_process(DR_MODELS, "evaluate", f"run={folder.path}")
            row |= {"evaluate, s": evaluating.seconds, "evaluate, GB": evaluating.private_gb}
        rows.append(row)
        print_table(f"One streamed epoch on {n_samples:,} samples; ae makes what the others share", rows)


def tenth() -> None:
    one_epoch(runs.PAPER[0] // 10)


def paper_size() -> None:
    one_epoch(runs.PAPER[0])


def wide() -> None:
    folder = runs.run("wide", runs.simulated(200, 60_000), "trainer.max_epochs=1")
    usage = run_process(DR_MODELS, "evaluate", f"run={folder.path}")
    print_table("evaluate on 200 x 60,000", [{"s": usage.seconds, "GB": usage.private_gb}])


def gain() -> None:
    metrics = runs.evaluate(runs.run("gain", runs.simulated(30_000, 5000), "trainer.max_epochs=13"))
    ours, pca = metrics["test"]["mse"], metrics["pca"]["test"]["mse"]
    print_table(
        "ae at 1,024 latents on 30,000 x 5,000, 13 epochs",
        [{"test MSE": ours, "PCA": pca, "gain": 1 - ours / pca}],
    )


if __name__ == "__main__":
    run_parts(correlations, tenth, paper_size, wide, gain)
