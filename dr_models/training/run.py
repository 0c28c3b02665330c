"""One training run, from its settings to its checkpoints."""

import logging
import sys
import time
from contextlib import ExitStack
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from dr_models.errors import UserError
from dr_models.files import write_json
from dr_models.models.base import EncoderModel, Job, Progress
from dr_models.models.catalogue import make_model
from dr_models.models.gradient import GradientModel
from dr_models.numerics.ranks import Ranks
from dr_models.training.devices import Devices, is_launched_rank
from dr_models.training.folder import RUNS, Checkpoint, RunFolder, single_values
from dr_models.training.keeper import Keeper
from dr_models.training.launch import launch
from dr_models.training.memory import reuse_freed_memory
from dr_models.training.origin import find_origin
from dr_models.training.settings import checked
from dr_models.training.signals import Stopped, StopRequest, noting_signals
from dr_models.training.supervisor import Supervisor
from dr_models.training.trainer import make_trainer, trainer_arguments

log = logging.getLogger(__name__)


def train(settings: dict[str, Any]) -> dict[str, Any]:
    """Train on every device that the settings name; returns what result.json holds."""
    settings = checked(settings)
    make_model(settings["model"])
    trainer_arguments(settings["trainer"])
    devices = Devices.from_settings(settings["trainer"])
    if devices.n_ranks > 1 and not is_launched_rank():
        return launch(_train_rank, settings, devices)
    return _train_rank(settings)


def _train_rank(settings: dict[str, Any]) -> dict[str, Any]:
    try:
        return _train(settings)
    except torch.OutOfMemoryError as error:
        advice = "Set data.stream=true, or lower model.batch_size or the model's size."
        raise UserError(f"The GPU ran out of memory. {advice}") from error


def _train(settings: dict[str, Any]) -> dict[str, Any]:
    began = time.monotonic()
    trainer = make_trainer(settings["trainer"])
    ranks, device = Ranks.current(), trainer.strategy.root_device
    if ranks.rank > 0:
        logging.getLogger("dr_models").setLevel(logging.ERROR)
    settings["name"] = trainer.strategy.broadcast(settings["name"])  # each rank may have made up its own
    folder, model = RunFolder(RUNS / settings["name"]), make_model(settings["model"])
    with ExitStack() as stack:
        origin = find_origin(settings, folder, model, trainer, stack)
        request = StopRequest()

        def stop_if_asked() -> None:
            if number := request.agreed(ranks, device):
                log.info("Stopped; what was finished is saved. Continue with resume=true.")
                raise Stopped(number)

        job = Job(origin.matrix, settings["seed"], ranks, folder.path, origin.budget.may_hold, stop_if_asked)
        torch.manual_seed(job.seed)
        # Until there is something to save, a signal just ends the process.
        if not isinstance(model, GradientModel):
            request = stack.enter_context(noting_signals())
            model.start(job)
        elif origin.checkpoint:
            _adopt(model, origin.checkpoint, origin.is_resumed)
        else:
            model.start(job)
        model.attach(job)
        if isinstance(model, GradientModel):
            request = stack.enter_context(noting_signals())

        board = stack.enter_context(SummaryWriter(str(folder.path / "logs"))) if ranks.rank == 0 else None
        _fit(
            trainer, model, Keeper(folder, model), request, board, settings["trainer"]["enable_progress_bar"]
        )
        result = _result(settings, model, time.monotonic() - began)
        if board:
            _log_hyperparameters(board, settings, result)
            write_json(folder.path / "result.json", result)
    log.info(
        "Best validation MSE %.4f, at epoch %d. Evaluate and export with: dr-models evaluate run=%s",
        *(result["validation"]["mse"], result["best_epoch"], folder.path),
    )
    return result


def _adopt(model: GradientModel, checkpoint: Checkpoint, is_resumed: bool) -> None:
    model.architecture, model.network = checkpoint["architecture"], checkpoint.network()
    if is_resumed:
        model.progress, model.details = Progress(**checkpoint["progress"]), checkpoint["details"]
        model.optimizer_states = checkpoint["optimizer_states"]


def _fit(
    trainer: Trainer,
    model: EncoderModel,
    keeper: Keeper,
    request: StopRequest,
    board: SummaryWriter | None,
    show_bar: bool,
) -> None:
    """Lightning counts from zero each time, so it is told how much is left."""
    progress, loop = model.progress, trainer.fit_loop
    n_steps = 0 if model.has_converged() else model.count_steps(trainer.max_epochs, trainer.max_steps)
    is_shown = show_bar and board is not None and n_steps != 0
    total = None if n_steps is None else progress.step + n_steps
    with tqdm(
        desc="Training",
        initial=progress.step,
        total=total,
        unit=" steps",
        disable=not is_shown,
        mininterval=0.2 if sys.stderr.isatty() else 10,
    ) as bar:
        supervisor = Supervisor(model, keeper, request, board, bar)
        trainer.callbacks.append(supervisor)  # type: ignore[attr-defined]
        if not progress.history:
            trainer.validate(model, verbose=False)
            supervisor.save(trainer)
        if n_steps != 0:
            if trainer.max_epochs not in (None, -1):
                loop.max_epochs = trainer.max_epochs - progress.epoch
            if trainer.max_steps != -1:
                loop.epoch_loop.max_steps = trainer.max_steps - progress.step
            reuse_freed_memory()
            trainer.fit(model)
            if progress.history[-1]["step"] < progress.step:
                trainer.validate(model, verbose=False)
            supervisor.save(trainer)
    if model.has_converged():
        log.info("Stopped early at epoch %d: the validation score no longer improves.", progress.epoch)


def _result(settings: dict[str, Any], model: EncoderModel, seconds: float) -> dict[str, Any]:
    best = model.progress.best
    return {
        "name": settings["name"],
        "model": settings["model"]["name"],
        "n_latent": model.network.n_latent,
        "validation": {
            k.removeprefix("validation/"): v for k, v in best.items() if k.startswith("validation/")
        },
        "best_epoch": best["epoch"],
        "epochs": model.progress.epoch,
        "seconds": round(seconds, 2),
        **single_values(model.details),
    }


def _log_hyperparameters(board: SummaryWriter, settings: dict[str, Any], result: dict[str, Any]) -> None:
    flat = {f"{group}.{key}": value for group in ("model", "data") for key, value in settings[group].items()}
    shown = {key: value if isinstance(value, int | float) else str(value) for key, value in flat.items()}
    scores = {f"best/{name}": value for name, value in result["validation"].items()}
    board.add_hparams(shown | {"seed": settings["seed"]}, scores, run_name=".")
