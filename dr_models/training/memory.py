"""What a job needs in memory, and what may be copied to the device."""

import ctypes
import platform
from dataclasses import dataclass
from typing import Any

import psutil
import torch

from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.models.gradient import GradientModel
from dr_models.networks.registry import build_network

_CPU_COPY = 2**30  # above this, a private copy costs more than it saves over the shared memory map
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_COPIES_OF_WEIGHTS = 6  # themselves, gradients, two moments, Lookahead's, and the best so far


def needs(
    model: EncoderModel, n_training: int, n_genes: int, n_ranks: int, device: torch.device
) -> dict[str, int]:
    """Bytes on each device, by what they are for and the setting that lowers them."""
    architecture = model.plan(n_genes, min(n_training - 1, n_genes))
    with torch.device("meta"):
        network = build_network(architecture)
    n_weights = sum(weight.numel() for weight in network.parameters())
    n_fixed = sum(buffer.numel() for buffer in network.buffers())
    values = {
        "the network (lower model.n_latent, or its layer sizes)": _COPIES_OF_WEIGHTS * n_weights + 2 * n_fixed
    }
    if isinstance(model, GradientModel):
        width = n_genes + sum(len(weight) for weight in network.parameters() if weight.ndim == 1)
        n_rows = min(model.batch_size(n_training), n_training) // n_ranks
        values["a batch (lower model.batch_size)"] = 4 * n_rows * width
    if model.NEEDS_PCA:
        side = min(n_training, n_genes)
        squares = 10 if device.type == "cuda" else 3  # CUDA solves it whole, in float64
        rows = n_training * n_genes if n_training <= n_genes else 0
        values["the PCA (keep fewer genes with prepare --genes)"] = squares * side**2 + rows
    return {purpose: 4 * count for purpose, count in values.items()}


@dataclass
class Budget:
    """The memory of one rank's device that the job does not otherwise need."""

    spare: float
    stream: Any  # the setting data.stream
    most: float

    @classmethod
    def plan(cls, needed: dict[str, int], device: torch.device, n_local: int, stream: Any) -> "Budget":
        if device.type == "cuda":
            capacity = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
            most = float("inf")
        else:
            capacity, most = psutil.virtual_memory().total // n_local, _CPU_COPY if n_local == 1 else 0
        if (total := sum(needed.values())) > capacity:
            raise UserError(
                f"This job needs about {total / 1e9:.1f} GB of memory on each device, but {device} has "
                f"{capacity / 1e9:.1f} GB for it. Most goes to {max(needed, key=needed.__getitem__)}."
            )
        return cls(0.8 * (capacity - total), stream, most)

    def may_hold(self, n_bytes: int) -> bool:
        """If so, those bytes count as spent."""
        if self.stream is False and n_bytes > self.spare:
            raise UserError(
                f"data.stream=false needs {n_bytes / 1e9:.1f} GB of memory for the data, but only "
                f"{self.spare / 1e9:.1f} GB are spare. Set data.stream=auto."
            )
        holds = self.stream is False or (self.stream == "auto" and n_bytes <= min(self.spare, self.most))
        self.spare -= n_bytes * holds
        return holds


def reuse_freed_memory() -> None:
    """Have glibc keep what a step frees. Getting it back from the system takes a tenth of the next step."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 2**27)
        set_option(_M_TRIM_THRESHOLD, 2**30)
