"""Using all cores for work that lets go of Python's lock, as NumPy and zlib do."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from dr_models.storage.memory import usable_memory

Item = TypeVar("Item")
T = TypeVar("T")


def in_threads(function: Callable[[Item], T], items: Iterable[Item], bytes_each: int = 1) -> Iterator[T]:
    """Like `map`, in order. It works only a few items ahead, so that results cannot pile up in memory."""
    from joblib import cpu_count  # slow to import, and reading a small study needs no threads

    n_threads = max(min(cpu_count(), usable_memory() // 8 // max(bytes_each, 1)), 1)
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
