"""Sharing work between the processes of a distributed job, or doing it alone."""

from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    n_local: int = 1  # ranks on this machine, where that is known

    @classmethod
    def current(cls) -> "Ranks":
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Add up every rank's tensor, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def highest(self, values: list[int], device: torch.device) -> list[int]:
        """The highest that any rank has of each value."""
        if self.size == 1:
            return values
        dist.all_reduce(found := torch.tensor(values, dtype=torch.int32, device=device), dist.ReduceOp.MAX)
        return found.tolist()

    def broadcast(self, tensor: torch.Tensor) -> torch.Tensor:
        """Give every rank the first rank's values, in place."""
        if self.size > 1:
            dist.broadcast(tensor, 0)
        return tensor


ALONE = Ranks()
