"""Streaming runs through a batch, sharing them between ranks and keeping each on disk."""

import hashlib
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import torch

from dr_models.numerics.ica.passes import WhiteGenes, contrasts
from dr_models.numerics.ica.settings import IcaSettings
from dr_models.numerics.ica.solvers import SOLVERS
from dr_models.numerics.ica.store import load_tensors, save_tensors
from dr_models.numerics.ranks import Ranks

MAX_RETRIES = 1
_MATRICES_PER_RUN = 36  # square float32 matrices that a run holds at its peak
_GPU_BATCH = 3  # enough to keep a GPU busy while one run waits for its factorisation


@dataclass(frozen=True)
class RunRecord:
    index: int
    iterations: int  # passes over the genes or half of them, retries included
    converged: bool  # the result passed FastICA's stopping test
    contrast: float  # mean distance of the sources' log cosh from a Gaussian's; 0 unless converged
    retries: int
    seconds: float


def stream_runs(
    white: torch.Tensor, settings: IcaSettings, ranks: Ranks, folder: Path | None
) -> Generator[tuple[torch.Tensor, RunRecord], None, None]:
    """Every run's rotation and record, in order and on every rank. Closing this stops the runs under way."""
    runner = _Runner(white, settings, folder)
    with _batch(white) as batch:
        own = range(settings.n_runs)[ranks.rank :: ranks.size]
        futures = {index: batch.submit(runner.result, index) for index in own}
        try:
            for index in range(settings.n_runs):
                if index in futures:
                    rotation, record = futures.pop(index).result()
                else:
                    rotation, record = (
                        torch.zeros(len(white), len(white)),
                        torch.zeros(6, dtype=torch.float64),
                    )
                rotation, record = (ranks.sum(part.to(white.device)) for part in (rotation, record))
                _, iterations, converged, contrast, retries, seconds = record.tolist()
                yield (
                    rotation,
                    RunRecord(index, int(iterations), bool(converged), contrast, int(retries), seconds),
                )
        finally:
            runner.stopped.set()


def batch_size(white: torch.Tensor) -> int:
    """How many runs go side by side: one for each CPU thread, or a few on a GPU, as far as memory allows."""
    size, n_genes = white.shape
    run_bytes = 4 * size * (_MATRICES_PER_RUN * size + n_genes)
    if white.is_cuda:
        most, free = _GPU_BATCH, torch.cuda.mem_get_info(white.device)[0]
    else:
        most, free = torch.get_num_threads(), psutil.virtual_memory().available
    return max(min(most, free // 2 // run_bytes), 1)


@contextmanager
def _batch(white: torch.Tensor) -> Iterator[ThreadPoolExecutor]:
    """Each run has one thread, and on a GPU one stream, so its arithmetic never depends on its neighbours."""

    def enter() -> None:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the next line
        torch.set_num_threads(1)
        if white.is_cuda:
            torch.cuda.set_stream(torch.cuda.Stream(white.device))

    if white.is_cuda:
        torch.linalg.qr(white[:1, :1])  # loads torch's CUDA solvers, which is not safe in several threads
        torch.cuda.empty_cache()
        torch.cuda.synchronize(white.device)
    n_threads = torch.get_num_threads()
    batch = ThreadPoolExecutor(batch_size(white), initializer=enter)
    try:
        yield batch
    finally:
        batch.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)


class _Runner:
    def __init__(self, white: torch.Tensor, settings: IcaSettings, folder: Path | None) -> None:
        self.stopped = threading.Event()
        self._genes = WhiteGenes(white)
        self._settings = settings
        self._folder = folder
        # A saved run counts only for the same whitened data and settings.
        digest = hashlib.sha256(white.cpu().numpy().data if folder else b"").hexdigest()
        self._key = f"{digest} {settings.seed} {settings.solver} {settings.tol} {settings.max_iter}"

    def result(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The run's rotation and its record as numbers, from the folder if it is there."""
        path = self._folder / f"run-{index:03}.safetensors" if self._folder else None
        saved = load_tensors(path, self._key) if path else None
        if saved is None:
            rotation, record = self._run(index)
            saved = {"rotation": rotation.cpu(), "record": torch.tensor(astuple(record), dtype=torch.float64)}
            if path:
                save_tensors(path, saved, self._key)
        return saved["rotation"], saved["record"]

    @torch.inference_mode()
    def _run(self, index: int) -> tuple[torch.Tensor, RunRecord]:
        settings, white = self._settings, self._genes.white
        random = np.random.default_rng([settings.seed, index])
        begun, iterations = time.perf_counter(), 0
        for retries in range(MAX_RETRIES + 1):
            noise = torch.from_numpy(random.standard_normal((len(white), len(white)), np.float32))
            start = torch.linalg.qr(noise.to(white.device)).Q.contiguous()
            for rotation in islice(
                SOLVERS[settings.solver](self._genes, start, settings.tol), settings.max_iter
            ):
                iterations += 1
                if self.stopped.is_set():
                    raise CancelledError
                if rotation is not None:
                    contrast = float(contrasts(rotation, white).mean())
                    return rotation, RunRecord(
                        index, iterations, True, contrast, retries, time.perf_counter() - begun
                    )
        return start, RunRecord(index, iterations, False, 0.0, MAX_RETRIES, time.perf_counter() - begun)
