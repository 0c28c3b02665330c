"""The networks on a GPU: agreement with the CPU, and speed at the paper's size. All data are simulated."""

import json
import sys

import ordinary
import runs
import torch
from measure import print_table, run_parts, timed

NETWORKS = ("ae", "ae_plain", "avae")


def agreement() -> None:
    data, rows = runs.simulated(1500, 600), []
    for model in (*NETWORKS, "pca"):
        settings = [f"model={model}", "model.n_latent=32", "trainer.max_epochs=8"]
        ways = {"CPU": ["trainer.accelerator=cpu"], "float32": ["trainer.precision=32"], "default": []}
        ways["streamed"] = ["data.stream=true"]
        folders = {
            way: runs.run(f"agree-{model}-{way}", data, *settings, *more) for way, more in ways.items()
        }
        mse = {way: runs.history(folder)[-1]["validation/mse"] for way, folder in folders.items()}
        on_cpu = runs.evaluate_run(folders["default"].path, runs.CACHE, accelerator="cpu")["test"]
        on_gpu = runs.evaluate(folders["default"])["test"]
        gap = max(abs(on_gpu[name] - value) for name, value in on_cpu.items())
        agrees = gap < 1e-4 and all(abs(value / mse["CPU"] - 1) < 0.02 for value in mse.values())
        rows.append({"model": model, **mse, "gap in test figures": gap, "agrees": agrees})
    print_table("Validation MSE after 8 epochs, and the largest gap between evaluating on GPU and CPU", rows)
    if not all(row["agrees"] for row in rows):
        sys.exit("The GPU's results differ from the CPU's.")


def paper_size() -> None:
    data, rows = runs.simulated(*runs.PAPER), []
    for model in NETWORKS:
        seconds, folder = timed(
            lambda: runs.run(f"paper-{model}", data, f"model={model}", "trainer.max_epochs=8")
        )
        ours, theirs = runs.speed(folder), ordinary.samples_per_second(*runs.reopen(folder), n_steps=100)
        rows.append(
            {
                "model": model,
                "samples/s": ours,
                "ordinary script": theirs,
                "ratio": ours / theirs,
                "8 epochs with set-up, s": seconds,
            }
        )
    print_table(
        f"{torch.cuda.get_device_name()}, {runs.PAPER[0]:,} x {runs.PAPER[1]:,}, default settings", rows
    )


def long_run() -> None:
    """The paper's 540 epochs. It takes minutes, so it runs only when named."""
    data = runs.simulated(*runs.PAPER)
    seconds, folder = timed(lambda: runs.run("long", data, "trainer.max_epochs=540", "model.patience=540"))
    evaluating, metrics = timed(lambda: runs.evaluate(folder))
    epochs = json.loads((folder.path / "result.json").read_bytes())["epochs"]
    row = {"epochs": epochs, "training, s": seconds, "evaluating, s": evaluating}
    print_table("ae", [row | {"test MSE": metrics["test"]["mse"], "PCA": metrics["pca"]["test"]["mse"]}])


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This check needs a CUDA GPU.")
    sys.argv[1:] = sys.argv[1:] or ["agreement", "paper_size"]
    run_parts(agreement, paper_size, long_run)
