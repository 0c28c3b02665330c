"""Stopping on request: at a point where all ranks agree, after saving."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import psutil
import torch

from dr_models.numerics.ranks import Ranks

log = logging.getLogger(__name__)

# Slurm warns of its time limit with SIGUSR1, or with SIGUSR2 under submitit.
SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
]
_SECONDS_FOR_SUBMITIT = 60


class Stopped(SystemExit):
    """Exits as a shell expects of a process that this signal ended."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Stopped, (self.number,)


class StopRequest:
    """The signals that this process has received."""

    def __init__(self) -> None:
        self.received: list[int] = []

    @property
    def number(self) -> int:
        """Of the latest, or 0."""
        return self.received[-1] if self.received else 0

    def stop_if_asked(self, ranks: Ranks, device: torch.device) -> None:
        """On every rank, if any has had a signal."""
        if number := ranks.highest([self.number], device)[0]:
            log.info("Stopped; what was finished is saved. Continue with resume=true.")
            raise Stopped(number)

    def note(self, number: int, frame: FrameType | None) -> None:
        self.received.append(number)


@contextmanager
def noting_signals() -> Iterator[StopRequest]:
    """Only note the signals. After a stop, those that someone else had asked for are handed on."""
    request = StopRequest()
    in_main_thread = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, request.note) for number in SIGNALS if in_main_thread}
    try:
        try:
            yield request
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
    except Stopped as stop:
        numbers = dict.fromkeys([*request.received, stop.number])
        handlers = {n: each for n in numbers if n != signal.SIGINT and callable(each := earlier.get(n))}
        for number, handler in handlers.items():
            handler(number, None)
        if handlers and "SUBMITIT_EXECUTOR" in os.environ:
            # submitit queues the job again, and exits, on a second signal that follows preemption's SIGTERM.
            # It does so in the first task only, which Slurm may kill if another has exited.
            time.sleep(_SECONDS_FOR_SUBMITIT)
        raise


def pass_signals_on() -> None:
    """From a sweep to its trials in other processes, which save and then end the sweep themselves."""

    def forward(number: int, frame: FrameType | None) -> None:
        if not (children := psutil.Process().children()):
            raise Stopped(number)
        for child in children:
            child.terminate()

    for number in SIGNALS:
        signal.signal(number, forward)
