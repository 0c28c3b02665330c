"""Kill a run at random moments, and see that it ends with the weights of an unbroken one."""

import random
import subprocess
import sys
import time

import runs
import torch
from measure import DR_MODELS, print_table, run_parts

SETTINGS = (
    "model=avae",
    "model.n_latent=32",
    "model.hidden=[256]",
    "model.patience=999",
    "trainer.max_epochs=130",
)


def kills() -> None:
    rng, data = random.Random(0), runs.simulated(1500, 600)
    unbroken, broken = runs.run("unbroken", data, *SETTINGS), runs.fresh("broken")
    broken.path.mkdir()
    command = [DR_MODELS, "train", "name=broken", f"data.path={data}", "resume=true", *SETTINGS]
    steps, n_in_save = [], 0
    for kill in range(20):
        began = time.time()
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while not any(file.stat().st_mtime > began for file in broken.path.glob("logs/*")):
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 1))
        while kill % 2 and not any(broken.path.glob(".partial-*.ckpt")) and process.poll() is None:
            pass
        if process.poll() is not None:
            sys.exit("The run ended before all kills: raise its epochs.")
        process.kill()
        process.wait()
        n_in_save += any(broken.path.glob(".partial-*.ckpt"))
        steps.append(broken.load("last")["global_step"] if (broken.path / "last.ckpt").exists() else 0)
    subprocess.run(command, stderr=subprocess.DEVNULL, check=True)
    states = [
        (a.load(which)["state_dict"], b.load(which)["state_dict"])
        for a, b in [(unbroken, broken)]
        for which in ("best", "last")
    ]
    same = all(torch.equal(ours[name], theirs[name]) for ours, theirs in states for name in ours)
    row = {"kills": len(steps), "during a save": n_in_save, "saved steps": f"{steps[0]} to {steps[-1]}"}
    print_table(
        "kill -9, then resume=true", [row | {"never went back": steps == sorted(steps), "same weights": same}]
    )


if __name__ == "__main__":
    run_parts(kills)
