"""Evaluating a run: its figures, its report and its frozen encoder."""

import logging
from pathlib import Path
from typing import Any

import torch

from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.survey import survey
from dr_models.errors import UserError, import_extra
from dr_models.evaluation.export import export_encoder
from dr_models.evaluation.metrics import Evaluation, evaluate_network
from dr_models.evaluation.report import metrics_table, training_verdict, write_report
from dr_models.files import write_json
from dr_models.storage.cache import Cache
from dr_models.training.devices import choose_accelerator
from dr_models.training.folder import RunFolder, single_values

log = logging.getLogger(__name__)


def evaluate_run(
    path: Path, cache: Path, data_path: Path | None = None, accelerator: str = "auto", onnx: bool = False
) -> dict[str, Any]:
    """Write metrics.json, report.html and encoder/ for the best checkpoint, and return the metrics."""
    if onnx:
        import_extra("onnxscript", "onnx")
    run, device = RunFolder(path), torch.device(choose_accelerator(accelerator))
    settings, best = run.settings(), run.load("best")
    history = (run.load("last") if (path / "last.ckpt").exists() else best)["progress"]["history"]
    if data_path is None and settings["data"]["path"]:
        data_path = Path(settings["data"]["path"])
        if not data_path.exists():
            raise UserError(f"The run's compendium {data_path} is gone. Say where it is with data.path.")
    found = survey(data_path, Cache(cache))
    matrix = SplitMatrix(found, run.parts(found), Cache(cache), device, best.scaling())
    network = best.network().to(device).requires_grad_(False).eval()

    evaluation = evaluate_network(network, matrix, settings["seed"])
    metrics = _metrics(settings, evaluation, best["details"], history, best["progress"]["history"][-1])
    export_encoder(run, settings, best["architecture"], network, matrix, metrics, onnx)
    write_json(path / "metrics.json", metrics)
    write_report(path / "report.html", metrics, evaluation, matrix, history, best["details"])
    log.info("%s", metrics_table(metrics).to_string(index=False, float_format="{:.4f}".format, na_rep=""))
    if "training" in metrics:
        log.info("%s", training_verdict(metrics))
    log.info("Report: %s\nEncoder: %s", path / "report.html", path / "encoder")
    return metrics


def _metrics(
    settings: dict[str, Any],
    evaluation: Evaluation,
    details: dict[str, Any],
    history: list[dict[str, float]],
    best: dict[str, float],
) -> dict[str, Any]:
    metrics = {
        "name": settings["name"],
        "model": settings["model"]["name"],
        "split": settings["data"]["split"],
        "n_latent": evaluation.model["test"].reconstruction.latents.shape[1],
        **single_values(details),
        **{part: scores.metrics for part, scores in evaluation.model.items()},
        "pca": {"n_latent": evaluation.pca_size} | {part: s.metrics for part, s in evaluation.pca.items()},
    }
    if "lr" in settings["model"]:
        metrics["training"] = {
            "epochs": history[-1]["epoch"],
            "best_epoch": best["epoch"],
            "best_step": best["step"],
            **{f"initial_{name}": history[0][f"validation/{name}"] for name in ("mse", "score")},
            **{f"best_{name}": best[f"validation/{name}"] for name in ("mse", "score")},
        }
    return metrics | {"left_out_of_r_difference_95": evaluation.left_out}
