"""Streaming runs through a batch: all take a step together, a finished one leaves, and the next joins."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from dr_models.numerics.ica.passes import WhiteGenes


@dataclass
class Attempt:
    """One run, on its way from one random start."""

    index: int
    rotation: Tensor
    passes: int = 0
    seconds: float = 0.0  # its share of the batch's time
    converged: bool = False


@dataclass(frozen=True)
class Problem:
    """What all runs have in common."""

    genes: WhiteGenes
    tol: float
    max_passes: int
    batch_size: int
    stopped: threading.Event = field(default_factory=threading.Event)


@dataclass
class Stacked:
    """Fields that have one entry for each run along their first axis, or are such groups themselves."""

    def combined(self, combine: Callable[..., Tensor], *others: Self) -> Self:
        """Call `combine` on each tensor, together with the same tensor of the others."""
        parts: Any = ([getattr(each, part.name) for each in (self, *others)] for part in fields(self))
        return type(self)(
            *(
                ours.combined(combine, *theirs) if isinstance(ours, Stacked) else combine(ours, *theirs)
                for ours, *theirs in parts
            )
        )


@dataclass
class Stage(Stacked):
    """The state of the runs that are in one stage of a solver."""

    PASSES: ClassVar[int] = 1  # over the genes in one `advance`

    rotations: Tensor

    @classmethod
    def begin(cls, rotations: Tensor, problem: Problem) -> Self:
        return cls(rotations)

    def advance(self, problem: Problem) -> dict[int, Tensor]:
        """Move every run on. Returns those that have finished the stage: their rotations, by position."""
        raise NotImplementedError


def through(
    kind: type[Stage], waiting: Iterator[Attempt], problem: Problem, max_passes: int
) -> Iterator[Attempt]:
    """The attempts as they finish a stage or use up `max_passes`; `converged` tells which."""
    attempts: list[Attempt] = []
    stage = None
    while attempts + (joining := list(islice(waiting, problem.batch_size - len(attempts)))):
        if problem.stopped.is_set():
            raise CancelledError
        begun = time.perf_counter()
        if joining:
            new = kind.begin(torch.stack([attempt.rotation for attempt in joining]), problem)
            stage = new if stage is None else stage.combined(lambda *parts: torch.cat(parts), new)
            attempts += joining
            del new  # or its tensors would outlive their copies
        assert stage is not None
        finished = stage.advance(problem)
        seconds, staying, leaving = (time.perf_counter() - begun) / len(attempts), [], []
        for place, attempt in enumerate(attempts):
            attempt.passes += kind.PASSES
            attempt.seconds += seconds
            attempt.converged = place in finished
            if attempt.converged or attempt.passes + kind.PASSES > max_passes:
                attempt.rotation = finished[place] if attempt.converged else stage.rotations[place]
                leaving.append(attempt)
            else:
                staying.append(place)
        if leaving:
            stage, attempts = _only(stage, staying), [attempts[place] for place in staying]
            yield from leaving


def _only(stage: Stage, places: list[int]) -> Stage | None:
    if not places:
        return None
    kept = torch.tensor(places).to(stage.rotations.device, non_blocking=True)
    return stage.combined(lambda part: part.index_select(0, kept))
