"""Whether srun, torchrun or our own launcher started this process, and whether its job has run before."""

import os

import psutil
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from dr_models.errors import UserError
from dr_models.training.devices import Devices

_SPECIAL_STEPS = 0xFFFFFFF0  # from here on, Slurm numbers steps of its own, such as salloc's shell


def is_launched_rank() -> bool:
    """Whether srun, torchrun or our own launcher has started this process as one rank of several."""
    return _is_srun_task() or "LOCAL_RANK" in os.environ


def _is_srun_task() -> bool:
    """One of several. Lightning's own test also takes a batch script, and misses srun under salloc."""
    step = int(os.environ.get("SLURM_STEP_ID", -1))
    if not 0 <= step < _SPECIAL_STEPS or int(os.environ.get("SLURM_NTASKS", 1)) == 1:
        return False
    # The shell of `srun --pty` has a task's variables, but no other task runs what is typed there.
    return SLURMEnvironment.job_name() != "bash" and not psutil.Process().terminal()


def is_requeued() -> bool:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0


def cluster_environment(devices: Devices) -> ClusterEnvironment:
    """Tells Lightning which rank this is. A job of another size is refused, since it would hang."""
    if devices.n_ranks == 1 or not (TorchElasticEnvironment.detect() or _is_srun_task()):
        return LightningEnvironment()
    try:
        # torchrun comes first: under srun, its workers all inherit one task's variables.
        found = TorchElasticEnvironment() if TorchElasticEnvironment.detect() else SLURMEnvironment(False)
        found.validate_settings(len(devices.indices), devices.n_nodes)
    except (RuntimeError, ValueError) as error:
        raise UserError(f"The job does not fit trainer.devices and trainer.num_nodes. {error}") from error
    if found.world_size() != devices.n_ranks:
        raise UserError(
            f"srun started {found.world_size()} tasks, but trainer.devices and trainer.num_nodes ask for "
            f"{devices.n_ranks}. Start one task for each device."
        )
    return found
