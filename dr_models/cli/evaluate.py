"""`dr-models evaluate`."""

from pathlib import Path
from typing import Any

import typer


def evaluate(context: typer.Context) -> None:
    """Score a trained run beside PCA, and export its encoder.

    Writes metrics.json, report.html and encoder/ into the run's folder. Settings are Hydra
    overrides: run, data.path (if the compendium has moved), trainer.accelerator, onnx, and
    model._target_ (for a model of your own).

    \b
    Example:
      dr-models evaluate run=checkpoints/my-ae
    """
    from dr_models.cli.settings import run_with_hydra

    run_with_hydra("evaluate", _task, context.args)


def _task(settings: dict[str, Any]) -> None:
    from dr_models import checks
    from dr_models.compendium.settings import DataSettings
    from dr_models.evaluation.run import evaluate_run
    from dr_models.imports import import_named

    if target := settings["model"]["_target_"]:
        import_named("model._target_", target)  # which registers its network
    data = checks.typed(DataSettings, {k: v for k, v in settings["data"].items() if v}, "data.")
    onnx = checks.choice("onnx", settings["onnx"], (True, False))
    evaluate_run(
        Path(str(settings["run"])).expanduser(),
        data.cache,
        data.path,
        settings["trainer"]["accelerator"],
        onnx,
    )
