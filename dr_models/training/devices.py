"""Choosing devices and precision, and making Lightning's Trainer."""

import inspect
import logging
import os
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dr_models import checks
from dr_models.errors import UserError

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


@dataclass(frozen=True)
class Devices:
    accelerator: str
    indices: list[int]  # on each machine
    n_nodes: int = 1

    @classmethod
    def from_settings(cls, trainer: dict[str, Any]) -> "Devices":
        accelerator = choose_accelerator(trainer["accelerator"])
        n_gpus, devices = torch.cuda.device_count(), trainer["devices"]
        if devices in ("auto", -1):
            devices = n_gpus if accelerator == "cuda" else 1 if trainer.get("strategy") == "auto" else 2
        if isinstance(devices, list) and devices:
            indices = [checks.whole("trainer.devices", index, 0) for index in devices]
        else:
            indices = list(range(checks.whole("trainer.devices", devices)))
        if accelerator == "cuda" and max(indices) >= n_gpus:
            raise UserError(f"trainer.devices is {devices}, but this machine has {n_gpus} GPUs.")
        return cls(accelerator, indices, checks.whole("trainer.num_nodes", trainer.get("num_nodes", 1)))

    @property
    def n_ranks(self) -> int:
        return len(self.indices) * self.n_nodes


def choose_accelerator(name: str) -> str:
    checks.choice("trainer.accelerator", name, ("auto", "cpu", "gpu", "cuda"))
    if name in ("gpu", "cuda") and not torch.cuda.is_available():
        raise UserError(f"trainer.accelerator is {name}, but torch finds no CUDA GPU. Set it to cpu.")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


def is_slurm_rank() -> bool:
    return "SLURM_STEP_ID" in os.environ and int(os.environ.get("SLURM_NTASKS", 1)) > 1


def is_launched_rank() -> bool:
    """Whether srun, torchrun or our own launcher has started this process as one rank of several."""
    return is_slurm_rank() or "LOCAL_RANK" in os.environ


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
