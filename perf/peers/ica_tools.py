"""Time stabilized-ica or robustica. They cannot share an environment, so each is imported when asked for.

Usage: ica_tools.py TOOL ROWS.npy N_COMPONENTS N_RUNS N_JOBS RESULT.npz
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def fit(tool: str, rows: np.ndarray, size: int, n_runs: int, n_jobs: int) -> tuple[np.ndarray, float]:
    """Every run's sources, and the seconds spent in the runs themselves."""
    spent = []

    def clocked(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments, **keywords)
            spent.append(time.perf_counter() - start)
            return result

        return call

    if tool == "stabilized-ica":
        from sica.base import StabilizedICA

        # Its own limit of 2,000 iterations would cost ten times as much wherever FastICA does not settle.
        model = StabilizedICA(size, n_runs, max_iter=200, n_jobs=n_jobs)
        model._parallel_decomposition = clocked(model._parallel_decomposition)
        return model.fit(rows)._components, sum(spent)
    from robustica import RobustICA

    method = {"robust_method": "AgglomerativeClustering"}  # its DBSCAN needs more runs than are timed here
    model = RobustICA(size, robust_runs=n_runs, n_jobs=n_jobs, random_state=0, verbose=False, **method)
    model._iterate_ica = clocked(model._iterate_ica)
    model.fit(rows.T)
    return model.S_all.T, sum(spent)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tool, rows, (size, n_runs, n_jobs) = sys.argv[1], np.load(sys.argv[2]), map(int, sys.argv[3:6])
    fit(tool, rows[:20, :500], 4, 2 * n_jobs, n_jobs)  # starts the workers and pays for the imports
    start = time.perf_counter()
    sources, in_runs = fit(tool, rows, size, n_runs, n_jobs)
    np.savez(sys.argv[6], seconds=time.perf_counter() - start, in_runs=in_runs, sources=sources)
