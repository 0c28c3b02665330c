"""Trials as submitit's jobs: what each asks of Slurm, and waiting for them."""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from dr_models.errors import UserError
from dr_models.training.devices import Devices

_SECONDS_BETWEEN_QUERIES = 20


def job_gpus(accelerator: str, devices: Any, strategy: str) -> int | None:
    """The GPUs that a trial needs on each node. The machine that submits it may have none itself."""
    if accelerator == "cpu" or (accelerator == "auto" and not _cluster_may_have_gpus()):
        return None
    return max(Devices.choose("cpu", devices, strategy).indices) + 1


def job_tasks(n_nodes: int, n_gpus: int | None, devices: Any, strategy: str) -> int:
    """On each node. On a single one, the trial starts its ranks itself."""
    if n_nodes == 1:
        return 1
    return n_gpus if n_gpus and devices in ("auto", -1) else Devices.choose("cpu", devices, strategy).n_ranks


def _cluster_may_have_gpus() -> bool:
    if not shutil.which("sinfo"):
        return True
    listed = subprocess.run(["sinfo", "--noheader", "--format=%G"], capture_output=True, text=True)
    return listed.returncode != 0 or "gpu" in listed.stdout


@contextmanager
def outliving_lost_jobs(stand_in: Callable[[Any], Any]) -> Iterator[None]:
    """Give `stand_in(job)` as the result of a job that ends without one.

    Hydra's launcher would raise at the first such job, and has no hook between submitting and waiting.
    """
    try:
        import submitit
    except ImportError:  # so there will be no jobs
        yield
        return
    errors, results = submitit.core.utils, submitit.Job.results

    def results_or_stand_in(job: Any) -> list[Any]:
        try:
            return results(job)
        except errors.UncompletedJobError:
            return [stand_in(job)]

    try:
        with (
            patch.object(submitit.Job, "results", results_or_stand_in),
            patch.object(submitit.SlurmJob, "wait", _wait_for_slurm),
        ):
            yield
    except (errors.FailedJobError, errors.FailedSubmissionError) as error:
        raise UserError(
            f"Slurm refused the trials ({error}). Set hydra.launcher.partition, cpus_per_task and mem_gb to "
            "what the cluster has, and trainer.accelerator=cpu if they are to run without GPUs."
        ) from error


def _wait_for_slurm(job: Any) -> None:
    """submitit asks sacct, every ten minutes; on a cluster without accounting it would wait for ever."""
    while not job.paths.result_pickle.exists() and _is_queued(job.job_id):
        for _ in range(_SECONDS_BETWEEN_QUERIES):
            if not job.paths.result_pickle.exists():
                time.sleep(1)


def _is_queued(job_id: str) -> bool:
    listed = subprocess.run(
        ["squeue", "--noheader", "--all", "--jobs", job_id], capture_output=True, text=True
    )
    if listed.returncode:  # it has long ended, or else the controller does not answer just now
        return "Invalid job id" not in listed.stderr
    return bool(listed.stdout.strip())
