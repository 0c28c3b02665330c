"""Evaluating a run: its figures, its report and its frozen encoder."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from dr_models.compendium.budget import explaining_out_of_memory
from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.settings import DataSettings
from dr_models.encoder.linear import LINEAR
from dr_models.errors import UserError, import_extra
from dr_models.evaluation.card import write_card
from dr_models.evaluation.export import freeze
from dr_models.evaluation.metrics import Evaluation, evaluate_network
from dr_models.evaluation.report import metrics_table, training_verdict, write_report
from dr_models.evaluation.verdict import against_pca
from dr_models.models.checkpoint import SavedModel
from dr_models.storage.files import write_json
from dr_models.training.devices import choose_accelerator
from dr_models.training.folder import RunFolder, single_values

log = logging.getLogger(__name__)


@explaining_out_of_memory(
    on_gpu="Evaluate on a GPU with more free memory, or with trainer.accelerator=cpu. The run is intact.",
    on_host="Evaluate in a job with more memory. The run is intact.",
)
def evaluate_run(
    path: str | PathLike[str],
    cache: Path = DataSettings.cache,
    data_path: Path | None = None,
    accelerator: str = "auto",
    onnx: bool = False,
) -> dict[str, Any]:
    """Write encoder/, then metrics.json and report.html, for a run's best checkpoint.

    Parameters
    ----------
    path : path
        The run's folder.
    cache : path
        The folder of what runs have in common.
    data_path : path, optional
        Where the run's compendium is now, if it has moved.
    accelerator : {"auto", "cpu", "gpu", "cuda"}
        Where to compute.
    onnx : bool
        Also write encoder/model.onnx; needs the onnx extra.

    Returns
    -------
    dict
        What metrics.json holds.
    """
    if onnx:
        import_extra("onnxscript", "onnx")
    run, device = RunFolder(path := Path(path)), torch.device(choose_accelerator(accelerator))
    settings, best = run.settings(), run.load("best")
    network = best.network().to(device).requires_grad_(False).eval()
    history = (run.load("last") if run.checkpoint("last").exists() else best)["progress"]["history"]
    if data_path is None and settings["data"]["path"]:
        data_path = Path(settings["data"]["path"])
        if not data_path.exists():
            raise UserError(f"The run's compendium {data_path} is gone. Say where it is with data.path.")
    data = CompendiumDataModule(data_path, cache=cache)
    data.device, data.parts = device, run.parts(data.survey)
    data.use_scaling(best.scaling())
    matrix, encoder = data.matrix, path / "encoder"

    config = {
        "name": settings["name"],
        "model": settings["model"]["name"],
        "architecture": best["architecture"],
    }
    facts = freeze(encoder, config, network, matrix, run.training_samples(), onnx, path)
    log.info("Encoder: %s", encoder)
    evaluation = evaluate_network(network, matrix, settings["seed"])
    metrics = _metrics(settings, matrix, evaluation, best, history)
    write_card(encoder, facts, metrics)
    write_json(path / "metrics.json", metrics)
    is_linear = best["architecture"]["name"] in LINEAR
    write_report(path / "report.html", metrics, evaluation, matrix, history, best["details"], is_linear)
    log.info("%s", metrics_table(metrics).to_string(index=False, float_format="{:.4f}".format, na_rep=""))
    log.info("%s", " ".join(against_pca(metrics)))
    if "training" in metrics:
        log.info("%s", training_verdict(metrics))
    log.info("Report: %s", path / "report.html")
    return metrics


def _metrics(
    settings: dict[str, Any],
    matrix: SplitMatrix,
    evaluation: Evaluation,
    saved: SavedModel,
    history: list[dict[str, float]],
) -> dict[str, Any]:
    best = saved["progress"]["history"][-1]
    metrics = {
        "name": settings["name"],
        "model": settings["model"]["name"],
        "split": matrix.split,
        "parts": {part: _meaning(part, matrix.split) for part in evaluation.model},
        "main_part": evaluation.main_part,
        "n_latent": evaluation.model[evaluation.main_part].reconstruction.latents.shape[1],
        **single_values(saved["details"]),
        **{part: scores.metrics for part, scores in evaluation.model.items()},
        "pca": {"n_latent": evaluation.pca_size} | {part: s.metrics for part, s in evaluation.pca.items()},
    }
    if "lr" in saved["hyper_parameters"]:
        metrics["training"] = {
            "epochs": history[-1]["epoch"],
            "best_epoch": best["epoch"],
            "best_step": best["step"],
            **{f"initial_{name}": history[0][f"validation/{name}"] for name in ("mse", "score")},
            **{f"best_{name}": best[f"validation/{name}"] for name in ("mse", "score")},
        }
    by_study = evaluation.by_study(matrix).to_dict("records")
    return metrics | {"studies": by_study, "left_out_of_r_difference_95": evaluation.left_out}


def _meaning(part: str, split: str) -> str:
    if split == "none":
        return "training samples"
    return "new studies" if split == "study" and part != "known_studies" else "new samples of known studies"
