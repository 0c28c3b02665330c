"""Starting a process for each device. Lightning's launcher would run a whole sweep again in each."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

import torch
from lightning_fabric.plugins.environments.lightning import find_free_network_port

from dr_models.errors import UserError
from dr_models.training.devices import Devices
from dr_models.training.settings import TrainSettings
from dr_models.training.signals import Stopped, noting_signals

Task = Callable[[TrainSettings], Any]


def launch(task: Task, settings: TrainSettings, devices: Devices) -> Any:
    """Run `task` in a process a device, and give the first one's result, or the first error of any."""
    n_local = len(devices.indices)
    if devices.n_nodes > 1 and (absent := {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} - set(os.environ)):
        raise UserError(
            f"trainer.num_nodes needs {', '.join(sorted(absent))} to be set, or srun or torchrun."
        )
    shared = {"WORLD_SIZE": str(devices.n_ranks)}
    if devices.n_nodes == 1:
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port()), "NODE_RANK": "0"}
    multiprocessing.set_start_method("spawn", force=True)  # the ranks do not know that of joblib's workers
    context = multiprocessing.get_context("spawn")
    n_threads = max(torch.get_num_threads() // n_local, 1)
    processes: dict[Any, Any] = {}
    with noting_signals() as request:
        try:
            for rank in range(n_local):
                ours, theirs = context.Pipe()
                environment = shared | {"LOCAL_RANK": str(rank)}
                processes[ours] = context.Process(
                    target=_rank, args=(task, settings, environment, n_threads, theirs)
                )
                processes[ours].start()
                theirs.close()
            outcomes: dict[Any, Any] = {}
            while waiting := [pipe for pipe in processes if pipe not in outcomes]:
                for pipe in wait(waiting, timeout=0.2):
                    outcomes[pipe] = _receive(pipe, processes[pipe], request.number)
                if request.number:
                    for pipe in waiting:
                        processes[pipe].terminate()
        finally:
            for process in processes.values():
                process.kill()
                process.join()
        result = outcomes[next(iter(processes))]
        if isinstance(result, Stopped):
            raise Stopped(request.number or result.number)
    return result


def _receive(pipe: Any, process: Any, signal_number: int) -> Any:
    try:
        outcome = pipe.recv()
    except (EOFError, ConnectionError):
        process.join()
        if signal_number:  # before it had anything to save
            raise Stopped(signal_number) from None
        raise UserError(
            f"A rank ended with the exit code {process.exitcode}; -9 often means too little memory. "
            "Continue with resume=true."
        ) from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _rank(
    task: Task, settings: TrainSettings, environment: dict[str, str], n_threads: int, pipe: Connection
) -> None:
    os.environ.update(environment)
    torch.set_num_threads(n_threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher passes Ctrl-C on
    threading.Thread(target=_end_with_parent, daemon=True).start()
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    logging.getLogger("dr_models").setLevel(logging.INFO)
    try:
        pipe.send(task(settings))
    except (Stopped, UserError, OSError) as error:
        pipe.send(error)
    threading.Event().wait()  # leaving first would make the other ranks fail in their next exchange


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
