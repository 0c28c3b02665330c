"""How much of the data may be copied to the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from dr_models.errors import UserError
from dr_models.storage.memory import usable_memory

_CPU_COPY = 2**30  # above this, a private copy costs more than it saves over the shared memory map


@dataclass
class MemoryBudget:
    """The memory of one rank's device that the job does not otherwise need."""

    spare: float
    stream: bool | str  # the setting data.stream
    most: float  # bytes in one copy

    @classmethod
    def plan(
        cls, needed: dict[str, int], device: torch.device, n_local: int, stream: bool | str
    ) -> "MemoryBudget":
        if device.type == "cuda":
            capacity = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
            most = float("inf")
        else:
            capacity, most = usable_memory() // n_local, _CPU_COPY if n_local == 1 else 0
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


@contextmanager
def explaining_out_of_memory(on_gpu: str, on_host: str) -> Iterator[None]:
    """Turn running out of memory into an error with the advice for that place."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(f"The GPU ran out of memory. {on_gpu}") from error
    except (MemoryError, RuntimeError) as error:
        # Torch's allocator for the host has no class of error.
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise UserError(f"The machine ran out of memory. {on_host}") from error
