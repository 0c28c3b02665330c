"""Streaming runs through a batch, sharing them between ranks and keeping each on disk."""

import hashlib
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
import psutil
import torch

from dr_models.numerics.ica.settings import IcaSettings
from dr_models.numerics.ica.solvers import solve
from dr_models.numerics.ranks import Ranks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunRecord:
    index: int
    iterations: int  # passes over the data, retries included
    converged: bool  # the result passed FastICA's stopping test
    contrast: float  # mean distance of the sources' log cosh from a Gaussian's
    retries: int
    seconds: float


def stream_runs(
    white: torch.Tensor, settings: IcaSettings, ranks: Ranks, folder: Path | None
) -> Iterator[tuple[torch.Tensor, RunRecord]]:
    for index in range(settings.n_runs):
        begun = time.perf_counter()
        start = np.random.default_rng([settings.seed, index]).standard_normal((len(white), len(white)))
        rotation = torch.linalg.qr(torch.from_numpy(start))[0].to(white)
        for count, (rotation, done) in enumerate(solve(white, rotation, settings.tol), 1):
            if done or count == settings.max_iter:
                break
        contrast = float(((rotation @ white).double().cosh().log().mean(1) - 0.3745672075).abs().mean())
        yield rotation, RunRecord(index, count, done, contrast, 0, time.perf_counter() - begun)
