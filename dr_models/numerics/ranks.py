"""Sharing work between the processes of a distributed job, or doing it alone."""

from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Ranks":
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Add up every rank's tensor, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def broadcast(self, tensor: torch.Tensor) -> torch.Tensor:
        """Give every rank the first rank's values, in place."""
        if self.size > 1:
            dist.broadcast(tensor, 0)
        return tensor


ALONE = Ranks()
