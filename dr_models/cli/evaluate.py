"""`dr-models evaluate`."""

from pathlib import Path
from typing import Any

import typer


def evaluate(context: typer.Context) -> None:
    """Score a trained run beside PCA, and export its encoder.

    Writes metrics.json, report.html and encoder/ into the run's folder. Settings are Hydra
    overrides: run, data.path (if the compendium has moved), trainer.accelerator and onnx.

    \b
    Example:
      dr-models evaluate run=checkpoints/my-ae
    """
    from dr_models.cli.settings import run_with_hydra

    run_with_hydra("evaluate", _task, context.args)


def _task(settings: dict[str, Any]) -> None:
    from dr_models.evaluation.run import evaluate_run

    moved = settings["data"]["path"]
    evaluate_run(
        Path(str(settings["run"])).expanduser(),
        cache=Path(settings["data"]["cache"] or ".dr_models_cache"),
        data_path=Path(str(moved)).expanduser() if moved else None,
        accelerator=settings["trainer"]["accelerator"],
        onnx=settings["onnx"],
    )
