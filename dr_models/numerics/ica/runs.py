"""Giving out runs to batches and ranks, and keeping each finished run on disk."""

import hashlib
from collections.abc import Generator, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from dr_models.numerics.ica.batch import Attempt, Problem
from dr_models.numerics.ica.passes import WhiteGenes, contrasts
from dr_models.numerics.ica.settings import IcaSettings
from dr_models.numerics.ica.solvers import SOLVERS
from dr_models.numerics.ica.store import load_tensors, save_tensors
from dr_models.numerics.ranks import Ranks
from dr_models.storage.memory import usable_memory

MAX_RETRIES = 1
_MATRICES_PER_RUN = 36  # square float32 matrices that a place in the batch holds at its peak
_COPIES_OF_GENES = 6  # the axes, the whitened genes, and their 16-bit forms and subsets
# Multiplications in one product of a batch's pass, beyond which the host's share of a step is slight.
_ENOUGH_WORK = {"cpu": 2**29, "cuda": 2**39}


@dataclass(frozen=True)
class RunRecord:
    index: int
    iterations: int  # passes over the genes or a subset of them, retries included
    converged: bool  # the result passed FastICA's stopping test
    contrast: float  # mean distance of the sources' log cosh from a Gaussian's; 0 unless converged
    retries: int
    seconds: float  # its share of the time of the batches that it was in


def stream_runs(
    white: Tensor, settings: IcaSettings, ranks: Ranks, folder: Path | None
) -> Generator[tuple[Tensor, RunRecord], None, None]:
    """Every run's rotation and record, in order and on every rank. Closing this stops the runs under way."""
    own = range(settings.n_runs)[ranks.rank :: ranks.size]
    with _Runner(white, settings, folder, own).working(ranks.n_local) as futures:
        for index in range(settings.n_runs):
            if index in own:
                rotation, record = futures[index].result()
            else:
                rotation, record = (
                    white.new_zeros(len(white), len(white)),
                    torch.zeros(6, dtype=torch.float64),
                )
            if ranks.size > 1:
                rotation, record = ranks.sum(rotation), ranks.sum(record.to(white.device))
            _, iterations, converged, contrast, retries, seconds = record.tolist()
            yield (
                rotation,
                RunRecord(index, int(iterations), bool(converged), contrast, int(retries), seconds),
            )


def plan_batches(white: Tensor, n_runs: int, n_local: int) -> tuple[int, int]:
    """How many batches go side by side, and the most runs in each, as far as half of the free memory allows.

    A GPU takes one batch. On a CPU each thread has its own, since threads that share products this
    small would mostly wait for each other. `n_local` ranks share the machine's memory.
    """
    size, n_genes = white.shape
    if white.is_cuda:
        torch.cuda.empty_cache()
        n_batches, free = 1, torch.cuda.mem_get_info(white.device)[0]
    else:
        # A job's limit can lie far below what the machine has free.
        within_limit = usable_memory() // n_local - _private_bytes()
        free = min(psutil.virtual_memory().available // n_local, within_limit)
        n_batches = torch.get_num_threads()
    room = free // 2 // (4 * _values_in_a_run(size, n_genes))
    n_batches = max(min(n_batches, room, n_runs), 1)
    enough = _ENOUGH_WORK["cuda" if white.is_cuda else "cpu"] // (size**2 * n_genes)
    return n_batches, max(min(enough, room // n_batches, -(-n_runs // n_batches)), 1)


def values_needed(size: int, n_genes: int, n_runs: int) -> int:
    """The float32 values that the whitened genes, one run under way and all results take."""
    return _COPIES_OF_GENES * size * n_genes + _values_in_a_run(size, n_genes) + n_runs * size**2


def _values_in_a_run(size: int, n_genes: int) -> int:
    return size * (_MATRICES_PER_RUN * size + n_genes)


def _private_bytes() -> int:
    """Without mapped files, which the system drops when memory runs short."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


class _Runner:
    """Computes one rank's runs in the background, so that waiting for other ranks holds up no work."""

    def __init__(self, white: Tensor, settings: IcaSettings, folder: Path | None, own: range) -> None:
        self._white, self._settings, self._folder = white, settings, folder
        # A saved run counts only for the same whitened data and settings.
        digest = hashlib.sha256(white.cpu().numpy().data if folder else b"").hexdigest()
        self._key = f"{digest} {settings.seed} {settings.solver} {settings.tol} {settings.max_iter}"
        self._futures: dict[int, Future[tuple[Tensor, Tensor]]] = {index: Future() for index in own}

    @contextmanager
    def working(self, n_local: int) -> Iterator[dict[int, Future[tuple[Tensor, Tensor]]]]:
        """Gives each run's future rotation, and its record as numbers."""
        if not (unsaved := [index for index in self._futures if not self._load(index)]):
            yield self._futures
            return
        genes = WhiteGenes(self._white)
        n_batches, batch_size = plan_batches(self._white, len(unsaved), n_local)
        problem = Problem(genes, self._settings.tol, self._settings.max_iter, batch_size)
        # Batches of one take whichever run is next. Larger ones would take too many near the end.
        shared, n_threads = iter(unsaved), torch.get_num_threads()
        pool = ThreadPoolExecutor(n_batches)
        if self._white.is_cuda:
            torch.cuda.synchronize(self._white.device)  # the batch's own stream will not wait for the genes
        try:
            for first in range(n_batches):
                pool.submit(
                    self._work, shared if batch_size == 1 else iter(unsaved[first::n_batches]), problem
                )
            yield self._futures
        finally:
            problem.stopped.set()
            pool.shutdown()
            torch.set_num_threads(n_threads)

    def _work(self, indices: Iterator[int], problem: Problem) -> None:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the next line
        torch.set_num_threads(1)
        try:
            if self._white.is_cuda:  # The default stream stands still whenever it waits for another rank.
                torch.cuda.set_stream(torch.cuda.Stream(self._white.device))
            with torch.inference_mode():
                self._solve(indices, problem)
        except BaseException as error:
            for future in self._futures.values():
                with suppress(InvalidStateError):  # it has its result
                    future.set_exception(error)

    def _solve(self, indices: Iterator[int], problem: Problem) -> None:
        solver = SOLVERS[self._settings.solver]
        for attempt in solver((self._start(index, 0) for index in indices), problem):
            passes, seconds, retries = attempt.passes, attempt.seconds, 0
            while not attempt.converged and retries < MAX_RETRIES:
                retries += 1
                attempt = next(solver(iter([self._start(attempt.index, retries)]), problem))
                passes, seconds = passes + attempt.passes, seconds + attempt.seconds
            with torch.inference_mode(False):  # a copy of its own, which the ranks may add to
                rotation = attempt.rotation.clone()
            # Reading this number also waits for the copy, before another stream gets to see it.
            contrast = float(contrasts(rotation, self._white).mean())
            contrast = contrast if attempt.converged else 0.0
            self._keep(
                rotation, RunRecord(attempt.index, passes, attempt.converged, contrast, retries, seconds)
            )

    def _start(self, index: int, retries: int) -> Attempt:
        """Drawn on the host, so that a seed means the same on every device."""
        size, random = len(self._white), np.random.default_rng([self._settings.seed, index, retries])
        noise = torch.from_numpy(random.standard_normal((size, size), np.float32))
        return Attempt(index, torch.linalg.qr(noise.to(self._white.device, non_blocking=True)).Q)

    def _path(self, index: int) -> Path | None:
        return self._folder / f"run-{index:03}.safetensors" if self._folder else None

    def _load(self, index: int) -> bool:
        if (path := self._path(index)) and (saved := load_tensors(path, self._key)):
            self._futures[index].set_result((saved["rotation"].to(self._white.device), saved["record"]))
        return self._futures[index].done()

    def _keep(self, rotation: Tensor, record: RunRecord) -> None:
        with torch.inference_mode(False):
            numbers = torch.tensor(astuple(record), dtype=torch.float64)
        if path := self._path(record.index):
            save_tensors(path, {"rotation": rotation, "record": numbers}, self._key)
        self._futures[record.index].set_result((rotation, numbers))
