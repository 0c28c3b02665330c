"""Making Lightning's Trainer from the settings."""

import inspect
import logging
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, Self

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dr_models import checks
from dr_models.errors import UserError
from dr_models.training.checkpoints import AtomicCheckpointIO
from dr_models.training.cluster import cluster_environment
from dr_models.training.devices import Devices

_RESERVED = {
    "callbacks": "Give them as callbacks.<name>",
    "logger": "Give it as logger.<name>",
    "plugins": "For plugins, fit the model under a Trainer of your own",
    "enable_checkpointing": "A run always keeps its best and last checkpoints",
}
# Where these are not given. A run validates its initial weights, so it needs no sanity check.
_DEFAULTS = {"enable_model_summary": False, "enable_autolog_hparams": False, "num_sanity_val_steps": 0}
_NOISE = ["LeafSpec", "GPU available but not used", "`srun` command", "smaller than the logging interval"]
_NOISE += ["`broadcast_buffers` is deprecated"]  # older versions of torch lack its successor


@dataclass(frozen=True)
class TrainerSettings:
    """Arguments of Lightning's Trainer."""

    max_epochs: int = 200
    max_steps: int = -1
    accelerator: str = "auto"  # a CUDA GPU if there is one, else the CPU
    devices: int | str | list[int] = 1
    num_nodes: int = 1
    precision: int | str = "auto"  # bf16-mixed on GPUs that have it, else 32-true
    strategy: str = "auto"  # DDP when there are several devices
    enable_progress_bar: bool = True
    others: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checks.whole("trainer.max_epochs", self.max_epochs, -1)
        checks.whole("trainer.max_steps", self.max_steps, -1)
        checks.choice("trainer.strategy", self.strategy, ("auto", "ddp", "ddp_spawn"))
        checks.choice(
            "trainer.precision", self.precision, ("auto", 32, "32", "32-true", "bf16", "bf16-mixed")
        )
        for name, value in self.others.items():
            if name not in inspect.signature(Trainer).parameters:
                raise UserError(f"trainer.{name} is not an argument of Lightning's Trainer.")
            if name in _RESERVED and value:
                raise UserError(f"trainer.{name} cannot be set. {_RESERVED[name]}.")
        if self.others.get("limit_val_batches") == 0:
            raise UserError("trainer.limit_val_batches is 0, but a run picks its weights by validation.")

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> Self:
        others = dict(given)
        return cls(
            **{f.name: others.pop(f.name) for f in fields(cls)[:-1] if f.name in others}, others=others
        )

    def choose_devices(self) -> Devices:
        return Devices.choose(self.accelerator, self.devices, self.strategy, self.num_nodes)


def make_trainer(settings: TrainerSettings) -> Trainer:
    """Under DDP, this waits for the other ranks. It has no loggers or callbacks of the run's yet."""
    devices, precision = settings.choose_devices(), settings.precision
    on_gpu = devices.accelerator == "cuda"
    if precision == "auto":
        precision = "bf16-mixed" if on_gpu and torch.cuda.is_bf16_supported(False) else "32-true"
    # Broadcasting buffers would send the principal axes at every step.
    strategy = devices.n_ranks > 1 and DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=True)
    ours = {
        "max_epochs": settings.max_epochs,
        "max_steps": settings.max_steps,
        "accelerator": devices.accelerator,
        "devices": devices.indices if on_gpu else len(devices.indices),
        "num_nodes": devices.n_nodes,
        "precision": precision,
        "strategy": strategy or "auto",
        "plugins": [AtomicCheckpointIO(), cluster_environment(devices)],
        **dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False),
    }
    try:
        trainer = Trainer(**{**_DEFAULTS, **settings.others, **ours})
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"The settings under trainer are not valid: {error}") from error
    # Lightning's SIGTERM handler exits with 0 before we can save, and has no switch; see test_resume.py.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    # Without the handler, the ranks need not wait for each other in every step to hear whether it ran.
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
    trainer.strategy.setup_environment()
    return trainer


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips, and the warnings that do not apply to a run."""
    levels = {log: log.level for log in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric"))}
    show = threading.excepthook
    # TensorBoard's thread would print a traceback for a full disk, which it also reports to this one.
    threading.excepthook = lambda failure: issubclass(failure.exc_type, OSError) or show(failure)
    try:
        with warnings.catch_warnings():
            for message in _NOISE:
                warnings.filterwarnings("ignore", f".*{message}")
            for log in levels:
                log.setLevel(logging.WARNING)
            yield
    finally:
        threading.excepthook = show
        for log, level in levels.items():
            log.setLevel(level)
