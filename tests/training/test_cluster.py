"""Slurm's variables stand in for Slurm here; `make slurm-check` runs the real one."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from lightning_fabric.plugins.environments.lightning import find_free_network_port

from dr_models import UserError, train_encoder
from dr_models.models.gradient import GradientModel
from dr_models.training.cluster import cluster_environment, is_launched_rank
from dr_models.training.devices import Devices
from dr_models.training.folder import RUNS, RunFolder

# As Slurm 22.05 sets them for the second of two tasks.
BATCH_SCRIPT = {"SLURM_JOB_ID": 7, "SLURM_JOB_NAME": "job.sh", "SLURM_NNODES": 1, "SLURM_NTASKS": 2}
BATCH_SCRIPT |= {"SLURM_NTASKS_PER_NODE": 2, "SLURM_NODEID": 0, "SLURM_NODELIST": "127.0.0.1"}
SRUN = BATCH_SCRIPT | {"SLURM_STEP_ID": 0, "SLURM_PROCID": 1, "SLURM_LOCALID": 1}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": 2, "RANK": 0, "LOCAL_RANK": 0}


@pytest.fixture
def started(monkeypatch):
    def set_up(variables, terminal=None):
        monkeypatch.setattr(psutil.Process, "terminal", lambda self: terminal)
        for name, value in variables.items():
            if value is not None:
                monkeypatch.setenv(name, str(value))

    return set_up


@pytest.mark.parametrize(
    ("variables", "rank"),
    [(SRUN, 1), (SRUN | {"SLURM_JOB_NAME": "interactive"}, 1), (SRUN | TORCHRUN, 0)],
    ids=["srun", "srun under salloc", "torchrun under srun"],
)
def test_a_rank_takes_its_number_from_what_started_it(variables, rank, started):
    started(variables)
    assert is_launched_rank()
    assert cluster_environment(Devices("cpu", [0, 1])).global_rank() == rank


@pytest.mark.parametrize(
    ("variables", "terminal"),
    [
        (BATCH_SCRIPT, None),
        (SRUN | {"SLURM_JOB_NAME": "bash"}, None),
        (SRUN | {"SLURM_JOB_NAME": "interactive", "SLURM_STEP_ID": 4294967290}, None),
        (SRUN, "/dev/pts/0"),
    ],
    ids=["batch script", "bash", "salloc's own step", "any shell with a terminal"],
)
def test_a_shell_in_a_job_is_no_rank(variables, terminal, started):
    started(variables, terminal)
    assert not is_launched_rank()
    assert not cluster_environment(Devices("cpu", [0, 1])).creates_processes_externally


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (SRUN, "ntasks-per-node=2"),
        (SRUN | {"SLURM_NTASKS_PER_NODE": None}, "Use `--ntasks-per-node"),
        (SRUN | {"SLURM_NTASKS_PER_NODE": 4}, "srun started 2 tasks"),
        (TORCHRUN, "world size"),
    ],
)
def test_a_job_of_another_size_is_refused(variables, message, started):
    started(variables)
    with pytest.raises(UserError, match=message):
        cluster_environment(Devices("cpu", [0, 1, 2, 3]))


@pytest.mark.parametrize("name", [[], ["name=named"]])
@pytest.mark.parametrize("sweep", [[], ["seed=0,1", "-m"]])
def test_a_requeued_job_goes_on_where_it_was(name, sweep, started, command, small, fit, monkeypatch):
    steps, step = [], GradientModel.training_step
    split = "data.split=sample"  # so that every seed has as many steps

    def counted(self, batch):
        steps.append(self.seed)
        if len(steps) == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self, batch)

    monkeypatch.setattr(GradientModel, "training_step", counted)
    started(BATCH_SCRIPT)
    with pytest.raises(SystemExit, match="143"):
        command("train", *small("ae_plain"), split, *name, *sweep)
    started({"SLURM_RESTART_COUNT": 1})
    command("train", *small("ae_plain"), split, *name, *sweep)
    assert steps == [0] * 18 + [1] * 18 * bool(sweep)
    (folder,) = RUNS.iterdir()
    resumed = RunFolder(folder / "0" if sweep else folder).load("last")
    torch.testing.assert_close(resumed["state_dict"], fit("ae_plain", split).load("last")["state_dict"])


def test_a_job_that_was_requeued_before_it_began_starts_anew(started, command, small, compendium):
    started(BATCH_SCRIPT | {"SLURM_RESTART_COUNT": 1})
    command("train", *small("pca"), "name=run")
    assert Path("checkpoints/run/result.json").exists()
    assert train_encoder(compendium, "pca", "run", n_latent=8).n_features_in_ == 400  # Python resumes too


def test_each_command_of_a_job_gets_a_name_of_its_own(started, command, small):
    started(BATCH_SCRIPT)
    for seed in (0, 1, 1):
        command("train", *small("pca"), f"seed={seed}")
    assert len(list(RUNS.glob("*/result.json"))) == 3


def test_a_job_whose_number_was_used_before_resumes_its_own_run(started, command, small):
    started(BATCH_SCRIPT)
    command("train", *small("pca"))
    (earlier,) = RUNS.iterdir()
    command("train", *small("pca"))
    (own,) = set(RUNS.iterdir()) - {earlier}
    for run in (earlier, own):
        (run / "result.json").unlink()
    started({"SLURM_RESTART_COUNT": 1})
    command("train", *small("pca"))
    assert list(RUNS.glob("*/result.json")) == [own / "result.json"]


def test_a_rank_accepts_the_sweep_that_another_is_just_starting(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    RunFolder(tmp_path).check_free_for_sweep(resume=False)
    (tmp_path / "multirun.yaml").write_text("mine")
    with pytest.raises(UserError, match="not from dr-models"):
        RunFolder(tmp_path).check_free_for_sweep(resume=False)


# As the benchmark does, this scores on the first rank only, and for longer than the ranks' exchanges wait.
# It fails for the first trial.
SCORED_SWEEP = """
import datetime, sys, time
from torch.distributed import distributed_c10d as c10d
from dr_models import UserError
from dr_models.cli.settings import compose_settings
from dr_models.numerics.ranks import Ranks
from dr_models.sweeps.rank_by import RankBy
from dr_models.sweeps.trials import run_trial

def train_and_score(self, settings, train):
    result = train(settings)
    if settings.name == "s/1":
        c10d._get_default_store().set_timeout(short := datetime.timedelta(seconds=1))
        c10d._set_pg_timeout(short)
    if Ranks.current().rank > 0:
        return result
    if settings.name == "s/0":
        raise UserError("It cannot be scored.")
    time.sleep(3)
    return result | {"gains": {"gain": 0.25}}

RankBy.train_and_score = train_and_score
print([run_trial(compose_settings("train", *sys.argv[1:]), number, []) for number in range(2)])
"""


@pytest.mark.slow
def test_every_rank_of_a_sweep_waits_for_the_first_ones_score(small, tmp_path):
    settings = [*small("pca"), "trainer=ddp", "name=s", "rank_by.studies=index.tsv"]
    shared = SRUN | {"MASTER_PORT": find_free_network_port()}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", SCORED_SWEEP, *settings],
            cwd=tmp_path,
            env=os.environ
            | {k: str(v) for k, v in (shared | {"SLURM_PROCID": n, "SLURM_LOCALID": n}).items()},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # without a terminal, as srun's tasks are
        )
        for n in range(2)
    ]
    try:
        assert [rank.communicate(timeout=300)[0].strip() for rank in ranks] == ["[inf, -0.25]"] * 2
    finally:
        for rank in ranks:
            rank.kill()
