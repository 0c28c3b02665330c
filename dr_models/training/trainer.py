"""Making Lightning's Trainer from the settings."""

import inspect
import logging
import os
import warnings
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dr_models import checks
from dr_models.errors import UserError
from dr_models.training.devices import Devices, is_slurm_rank

# The run does these itself, in a way that can be resumed exactly.
_RESERVED: dict[str, Any] = {
    "accumulate_grad_batches": 1,
    "callbacks": None,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
    "inference_mode": False,
    "logger": False,
    "num_sanity_val_steps": 0,
    "reload_dataloaders_every_n_epochs": 1,
    "limit_val_batches": None,
    "use_distributed_sampler": False,
    "val_check_interval": None,
}
_NOISE = [".*but have no logger.*", ".*LeafSpec.*", ".*GPU available but not used.*", ".*`srun` command.*"]


def trainer_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that go to Lightning as they are."""
    checks.whole("trainer.max_epochs", settings["max_epochs"], -1)
    checks.whole("trainer.max_steps", settings["max_steps"], -1)
    checks.choice("trainer.strategy", settings["strategy"], ("auto", "ddp", "ddp_spawn"))
    checks.choice(
        "trainer.precision", settings["precision"], ("auto", 32, "32", "32-true", "bf16", "bf16-mixed")
    )
    ours = {"accelerator", "devices", "strategy", "enable_progress_bar"}
    passed = {name: value for name, value in settings.items() if name not in ours}
    for name, value in passed.items():
        if name not in inspect.signature(Trainer).parameters:
            raise UserError(f"trainer.{name} is not an argument of Lightning's Trainer.")
        if value != _RESERVED.get(name, value):
            raise UserError(f"trainer.{name} cannot be changed: resuming and validation depend on it.")
    return passed


def make_trainer(settings: dict[str, Any]) -> Trainer:
    """Under DDP, this waits for the other ranks."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)
    devices, arguments = Devices.from_settings(settings), trainer_arguments(settings)
    on_gpu = devices.accelerator == "cuda"
    if arguments["precision"] == "auto":
        arguments["precision"] = "bf16-mixed" if on_gpu and torch.cuda.is_bf16_supported(False) else "32-true"
    if devices.n_ranks > 1:
        arguments["strategy"] = DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=True)
    if is_slurm_rank():
        arguments["plugins"] = SLURMEnvironment(auto_requeue=False)
    elif "TORCHELASTIC_RUN_ID" not in os.environ:
        arguments["plugins"] = LightningEnvironment()
    try:
        trainer = Trainer(
            accelerator=devices.accelerator,
            devices=devices.indices if on_gpu else len(devices.indices),
            **arguments | _RESERVED,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"The settings under trainer are not valid: {error}") from error
    # Lightning's SIGTERM handler can hang DDP, and it has no switch. See `signals`.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    trainer.strategy.setup_environment()
    return trainer
