"""Which devices a job runs on."""

from dataclasses import dataclass
from typing import Any

import torch

from dr_models import checks
from dr_models.errors import UserError


@dataclass(frozen=True)
class Devices:
    accelerator: str
    indices: list[int]  # on each machine
    n_nodes: int = 1

    @classmethod
    def choose(cls, accelerator: str, devices: Any, strategy: str = "auto", n_nodes: int = 1) -> "Devices":
        """From the Trainer's arguments of these names."""
        accelerator, n_gpus = choose_accelerator(accelerator), torch.cuda.device_count()
        if devices in ("auto", -1):
            devices = n_gpus if accelerator == "cuda" else 1 if strategy == "auto" else 2
        if isinstance(devices, list) and devices:
            indices = [checks.whole("trainer.devices", index, 0) for index in devices]
        else:
            indices = list(range(checks.whole("trainer.devices", devices)))
        if accelerator == "cuda" and max(indices) >= n_gpus:
            raise UserError(f"trainer.devices is {devices}, but this machine has {n_gpus} GPUs.")
        return cls(accelerator, indices, checks.whole("trainer.num_nodes", n_nodes))

    @property
    def n_ranks(self) -> int:
        return len(self.indices) * self.n_nodes


def choose_accelerator(name: str) -> str:
    checks.choice("trainer.accelerator", name, ("auto", "cpu", "gpu", "cuda"))
    if name in ("gpu", "cuda") and not torch.cuda.is_available():
        raise UserError(f"trainer.accelerator is {name}, but torch finds no CUDA GPU. Set it to cpu.")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"
