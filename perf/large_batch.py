"""`ae` at a large batch against its defaults, each until it stops by itself. All data are simulated.

`few_genes` takes one core some minutes; `paper_size` is for a GPU.
"""

from pathlib import Path

import runs
from measure import print_table, run_parts

LARGE_BATCH = "model.batch_size=4096", "model.lr=0.024", "model.weight_decay=0.25"


def compare(data: Path, *sizes: str) -> None:
    rows = []
    for label, settings in {"defaults": (), "large batch": LARGE_BATCH}.items():
        history = runs.history(runs.run("large-batch", data, *sizes, *settings))
        errors = [record["validation/mse"] for record in history]
        goal = 1.01 * (rows[0]["best MSE"] if rows else min(errors))
        row = {"settings": label, "best MSE": min(errors), "at epoch": errors.index(min(errors))}
        row["within 1% of the defaults' best at"] = next(
            (n for n, e in enumerate(errors) if e <= goal), "never"
        )
        rows.append(row | {"stopped at": len(errors) - 1})
        print_table(f"Validation on {data.name}", rows)


def few_genes() -> None:
    """As at the paper's size, there are about as many latents as programs, and twice as many axes."""
    compare(runs.simulated(runs.PAPER[0], 256), "model.n_latent=64", "model.n_axes=128")


def paper_size() -> None:
    compare(runs.simulated(*runs.PAPER))


if __name__ == "__main__":
    run_parts(few_genes, paper_size)
