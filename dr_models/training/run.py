"""One training run, from its settings to its checkpoints."""

import logging
import sys
import time
import traceback
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint, TQDMProgressBar
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dr_models.compendium.budget import explaining_out_of_memory
from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.models.catalogue import model_name
from dr_models.models.direct import DirectModel
from dr_models.models.gradient import GradientModel
from dr_models.storage.disk import writing
from dr_models.storage.files import write_json
from dr_models.training.checkpoints import RunCheckpoints
from dr_models.training.cluster import is_launched_rank
from dr_models.training.components import Component
from dr_models.training.folder import RUNS, RunFolder, single_values
from dr_models.training.launch import launch
from dr_models.training.monitor import ProgressLines, StopOnDivergence
from dr_models.training.settings import Result, TrainSettings
from dr_models.training.signals import noting_signals
from dr_models.training.start import start_run
from dr_models.training.trainer import make_trainer, quiet_lightning

log = logging.getLogger(__name__)


def train(settings: TrainSettings | Mapping[str, Any]) -> Result:
    """Do what `dr-models train` does.

    Parameters
    ----------
    settings : TrainSettings or mapping
        A mapping as `compose_settings("train", ...)` gives it.

    Returns
    -------
    dict
        What result.json holds; under `rank_by`, also the `gains`.
    """
    if not isinstance(settings, TrainSettings):
        settings = TrainSettings.from_mapping(settings)
    return settings.rank_by.train_and_score(settings, _launch) if settings.rank_by else _launch(settings)


def _launch(settings: TrainSettings) -> Result:
    devices = settings.trainer.choose_devices()
    if devices.n_ranks > 1 and not is_launched_rank():
        return launch(_train_rank, settings, devices)
    return _train_rank(settings)


def _train_rank(settings: TrainSettings) -> Result:
    advice = "Set data.stream=true, or lower model.batch_size or the model's size."
    with explaining_out_of_memory(advice, advice), quiet_lightning(), ExitStack() as stack:
        return _train(settings, stack)


def _train(settings: TrainSettings, stack: ExitStack) -> Result:
    began, trainer = time.monotonic(), make_trainer(settings.trainer)
    if not trainer.is_global_zero:
        logging.getLogger("dr_models").setLevel(logging.ERROR)
    settings = replace(settings, name=trainer.strategy.broadcast(settings.name))  # each may have made one up
    folder = RunFolder(RUNS / settings.name)
    torch.manual_seed(settings.seed)  # for layers that a model makes beside its network
    model, data = settings.model.make(), CompendiumDataModule(**asdict(settings.data))
    model.seed = settings.seed
    model.trainer = data.trainer = trainer  # they meet before the fit, to be checked and restored
    _add_loggers_and_callbacks(trainer, settings, folder)
    data.setup()
    start_run(settings, folder, model, data, stack)

    if not isinstance(model, DirectModel):
        model.prepare(data)  # until there is something to save, a signal just ends the process
    request = stack.enter_context(noting_signals())
    if isinstance(model, DirectModel):
        model.work_folder = folder.path / "ica"
        model.stop_if_asked = lambda: request.stop_if_asked(model.ranks, data.device)
    trainer.callbacks.append(checkpoints := RunCheckpoints(folder, request))  # type: ignore[attr-defined]
    try:
        with writing(folder.path, "Then continue with resume=true."):  # a logger may be the first to fail
            _fit(trainer, model, data, folder, checkpoints)
    except (MisconfigurationException, RuntimeError, ValueError) as error:
        if not _is_lightnings_complaint(error):
            raise
        advice = (
            "Correct the trainer's or the callback's setting, and add resume=true or choose another name."
        )
        raise UserError(f"Lightning stopped the run: {error}\n{advice}") from error

    result = _result(settings, model, time.monotonic() - began)
    if trainer.is_global_zero:
        _log_settings(trainer, settings, result)
        write_json(folder.path / "result.json", result)
        log.info(
            "Best validation MSE %.4f, at epoch %d. Evaluate and export with: %s",
            *(result["validation"]["mse"], result["best_epoch"], folder.evaluate_command()),
        )
    return result


def _is_lightnings_complaint(error: Exception) -> bool:
    """Lightning checks many settings only once a fit runs, and raises errors of the usual kinds."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return frame.f_globals.get("__name__", "").startswith("pytorch_lightning.")


def _add_loggers_and_callbacks(trainer: Any, settings: TrainSettings, folder: RunFolder) -> None:
    """Unless they are told otherwise, they write into the run's folder."""

    def made(group: Mapping[str, Any]) -> list[Any]:
        places = {"save_dir": str(folder.path), "dirpath": str(folder.path / "snapshots")}
        return [each.make(**places) if isinstance(each, Component) else each for each in group.values()]

    trainer.loggers = made(settings.logger)
    trainer.callbacks += [StopOnDivergence(), *made(settings.callbacks)]
    if settings.trainer.enable_progress_bar and not trainer.progress_bar_callback:
        is_watched = sys.stdout.isatty() or "ipykernel" in sys.modules
        trainer.callbacks.append(TQDMProgressBar(refresh_rate=10) if is_watched else ProgressLines())
    trainer.callbacks.sort(key=lambda callback: isinstance(callback, Checkpoint))


def _fit(
    trainer: Trainer,
    model: EncoderModel,
    data: CompendiumDataModule,
    folder: RunFolder,
    checkpoints: RunCheckpoints,
) -> None:
    """The initial and the final weights are validated too, so both compete for the best checkpoint."""
    last = folder.checkpoint("last") if model.progress.history else None
    if not last:
        trainer.validate(model, datamodule=data, verbose=False)
        checkpoints.save(trainer, model)
    if not isinstance(model, GradientModel):
        return
    # Lightning refuses a checkpoint that is past max_epochs.
    if not model.has_converged() and not 0 <= (trainer.max_epochs or 0) <= model.progress.epoch:
        trainer.fit(model, datamodule=data, ckpt_path=last, weights_only=True)
        if model.progress.history[-1]["step"] < model.progress.step:
            trainer.validate(model, datamodule=data, verbose=False)
        checkpoints.save(trainer, model)
    if model.has_converged():
        log.info("Stopped early at epoch %d: the validation score no longer improves.", model.progress.epoch)


def _result(settings: TrainSettings, model: EncoderModel, seconds: float) -> Result:
    best = model.progress.best
    return {
        "name": settings.name,
        "model": model_name(type(model)),
        "n_latent": model.network.n_latent,
        "validation": {
            k.removeprefix("validation/"): v for k, v in best.items() if k.startswith("validation/")
        },
        "best_epoch": best["epoch"],
        "epochs": model.progress.epoch,
        "seconds": round(seconds, 2),
        **single_values(model.details),
    }


def _log_settings(trainer: Trainer, settings: TrainSettings, result: Result) -> None:
    """With the best scores, which is what TensorBoard's HPARAMS tab compares."""
    groups = settings.to_mapping()
    flat = {f"{group}.{key}": value for group in ("model", "data") for key, value in groups[group].items()}
    scores = {f"validation_best/{name}": value for name, value in result["validation"].items()}
    for logger in trainer.loggers:
        extra = {"metrics": scores} if isinstance(logger, TensorBoardLogger) else {}
        logger.log_hyperparams(flat | {"seed": settings.seed}, **extra)
        logger.finalize("success")
