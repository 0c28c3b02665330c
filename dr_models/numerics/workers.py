"""Running tasks on local processes or a Dask cluster, with results that do not depend on which."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import ThreadpoolController

from dr_models.errors import import_extra

_THREADS = ThreadpoolController()


@contextmanager
def workers(n_jobs: int, scheduler: str | None = None) -> Iterator[None]:
    """Use local processes, or the Dask cluster whose scheduler has this address."""
    if scheduler is None:
        with parallel_config(n_jobs=n_jobs, max_nbytes=None):
            yield
    else:
        with import_extra("distributed", "dask").Client(scheduler), parallel_config("dask", n_jobs=n_jobs):
            yield


def as_finished(tasks: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, Any]]:
    """Tasks are (tag, function, *arguments); yields (tag, result) in the order in which they finish."""
    parallel = Parallel(return_as="generator_unordered", batch_size=1)
    return parallel(delayed(_on_one_thread)(*task) for task in tasks)


def _on_one_thread(tag: Any, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """Sums split between threads round differently, and results must not depend on the workers."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _THREADS.limit(limits=1):
            return tag, function(*arguments)
    finally:
        torch.set_num_threads(before)
