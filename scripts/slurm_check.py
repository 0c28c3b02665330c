"""Train on the Slurm at hand, interrupt the jobs, and compare each result with an unbroken run.

Run it from a folder that the nodes share. It asks for no GPU, and for at most four cores at a time.
SBATCH_PARTITION and SBATCH_ACCOUNT choose where. Give the names of checks to run only those.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import pandas as pd
import torch

from dr_models import read_expression
from dr_models.data.simulate import Simulation
from dr_models.training.folder import RUNS, RunFolder

TRAIN = ["-m", "dr_models.cli", "train"]
SMALL = [
    *("model=ae_plain", "model.hidden=[16]", "model.n_latent=4", "model.batch_size=32"),
    *("data.path=../compendium.h5", "data.split=study", "trainer.accelerator=cpu", "trainer.max_epochs=100"),
    "model.patience=null",
]
TWO_RANKS = [*TRAIN, *SMALL, "trainer=ddp", "+callbacks.hold._target_=hold.Hold"]
JOB_NAME = f"dr-models-check-{os.getpid()}"
SECONDS_TO_WAIT = 900  # for any one thing, the queue included
HOLD = '''
import contextlib, pathlib, time, pytorch_lightning

class Hold(pytorch_lightning.Callback):
    """While the folder `held` exists, a run signs in there and goes slowly, so that it can be interrupted."""

    def on_train_batch_end(self, trainer, *_):
        with contextlib.suppress(FileNotFoundError):
            pathlib.Path("held", trainer.logger.save_dir.replace("/", " ")).touch()
            time.sleep(1)
'''


def two_ranks() -> None:
    finish(submit("srun", sys.executable, *TWO_RANKS))
    expect_unbroken(only_run())


def torchrun_under_srun() -> None:
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    # Of two tasks, as on two nodes; one of them is enough to start both workers.
    first = ["sh", "-c", 'test "$SLURM_PROCID" = 1 || exec "$@"', "sh"]
    finish(submit("srun", *first, sys.executable, *torchrun, *TWO_RANKS))
    expect_unbroken(only_run())


def time_limit_signal() -> None:
    with held():
        job = submit("srun", sys.executable, *TWO_RANKS, "name=run")
        wait_for_training(1, lambda: state(job))
        slurm("scontrol", "update", f"jobid={job}", "timelimit=3")
        finish(job)
    expect("Stopped and saved" in Path("job.log").read_text(), "the run did not save on the signal")
    finish(submit("srun", sys.executable, *TWO_RANKS, "name=run", "resume=true"))
    expect_unbroken(only_run())


def requeue() -> None:
    run_and_requeue(*TWO_RANKS)
    expect_unbroken(only_run())


def requeued_sweep() -> None:
    run_and_requeue(*TWO_RANKS, "seed=0,1", "hydra.mode=MULTIRUN")
    expect(ranking()["rank"].notna().tolist() == [True, True], "not both trials are ranked")
    expect_unbroken(only_run() / "0")


def sweep_ranked_by_the_benchmark() -> None:
    study = read_expression("../compendium.h5").iloc[:24].rename_axis("sample")
    study.to_csv("scored.tsv", sep="\t")
    pd.Series(["a", "b"] * 12, study.index, name="label").to_csv("scored.samples.tsv", sep="\t")
    Path("index.tsv").write_text("id\tnote\nscored\tsimulated\n")
    sweep = ["rank_by.studies=index.tsv", "rank_by.n_repeats=1", "trainer.max_epochs=2", "seed=0,1", "-m"]
    finish(submit("srun", sys.executable, *TWO_RANKS, *sweep))
    expect("gain" in ranking() and ranking()["gain"].count() == 2, "not both trials are scored")


def sweep_with_a_killed_and_a_preempted_trial() -> None:
    resources = {"cpus_per_task": 2, "mem_gb": 4, "timeout_min": 30, "name": JOB_NAME, "array_parallelism": 2}
    words = [
        *TWO_RANKS,
        "sweep=slurm",
        "seed=1,0",
        *(f"hydra.launcher.{k}={v}" for k, v in resources.items()),
    ]
    with Path("job.log").open("w") as log:
        sweep = subprocess.Popen([sys.executable, *words], stdout=log, stderr=log)
    try:
        with held():
            wait_for_training(2, lambda: sweep.poll() is None)
            killed, preempted = sorted(slurm("squeue", "-h", "--array", "-o", "%i", "-n", JOB_NAME).split())
            slurm("scancel", "--signal=KILL", killed)
            for name in ("TERM", "USR2"):
                slurm("scancel", f"--signal={name}", preempted)
                time.sleep(5)
            wait_for_requeue(preempted)
        expect(sweep.wait(SECONDS_TO_WAIT) == 0, "the sweep failed")
    finally:
        sweep.kill()
    expect(ranking()["rank"].notna().tolist() == [False, True], "not just the second trial is ranked")
    expect(pd.notna(ranking()["error"][0]), "the killed trial has no error")
    expect_unbroken(only_run() / "1")


CHECKS = [
    two_ranks,
    time_limit_signal,
    requeue,
    sweep_with_a_killed_and_a_preempted_trial,
    requeued_sweep,
    sweep_ranked_by_the_benchmark,
    torchrun_under_srun,
]


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def expect_unbroken(run: Path) -> None:
    expect((run / "result.json").exists(), f"{run} did not finish")
    ours, unbroken = (RunFolder(path).load("last") for path in (run, ".." / RUNS / "unbroken"))
    torch.testing.assert_close(ours["state_dict"], unbroken["state_dict"], rtol=0, atol=1e-3)


def only_run() -> Path:
    expect(len(runs := list(RUNS.glob("*"))) == 1, f"there are {len(runs)} runs, not one")
    return runs[0]


def ranking() -> pd.DataFrame:
    expect((file := only_run() / "ranking.tsv").exists(), "the sweep has no ranking")
    return pd.read_csv(file, sep="\t").set_index("trial").sort_index()


def slurm(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def submit(*command: str) -> str:
    options = "--nodes=1 --ntasks-per-node=2 --mem=4G --time=30 --signal=USR1@180 --requeue"
    output = ["--output=job.log", "--open-mode=append", f"--job-name={JOB_NAME}", "--parsable"]
    return slurm("sbatch", *options.split(), *output, "--wrap", shlex.join(command)).partition(";")[0]


def state(job: str) -> str:
    """Empty once the job has ended."""
    listed = slurm("squeue", "--noheader", "--array", "--format=%i %T", f"--name={JOB_NAME}")
    return dict(line.split() for line in listed.splitlines()).get(job, "")


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while not condition():
        expect(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(2)


def finish(job: str) -> None:
    wait_until(f"job {job} to end", lambda: not state(job))


@contextmanager
def held() -> Iterator[None]:
    Path("held").mkdir()
    yield
    Path("held").rename("released")


def wait_for_training(n_runs: int, is_alive: Callable[[], object]) -> None:
    wait_until("training to start", lambda: len(list(Path("held").iterdir())) == n_runs or not is_alive())
    expect(bool(is_alive()), "it ended before it had trained")


def wait_for_requeue(job: str) -> None:
    wait_until(f"job {job} to stop", lambda: state(job) in ("PENDING", ""))
    expect(state(job) == "PENDING", f"job {job} was not queued again")
    # Slurm holds a requeued job back for two minutes. Where this is not allowed, it only takes longer.
    subprocess.run(["scontrol", "update", f"jobid={job}", "starttime=now"], check=False)


def run_and_requeue(*words: str) -> None:
    with held():
        job = submit("srun", sys.executable, *words)
        wait_for_training(1, lambda: state(job))
        slurm("scontrol", "requeue", job)
        wait_for_requeue(job)
    finish(job)


def passes(check: Callable[[], None]) -> bool:
    (folder := Path(check.__name__).absolute()).mkdir()
    (folder / "hold.py").write_text(HOLD)
    try:
        with chdir(folder):
            check()
    except (AssertionError, subprocess.SubprocessError) as error:
        print(f"FAILED  {check.__name__}: {error}. The logs are in {folder}.", flush=True)
        return False
    finally:
        slurm("scancel", f"--name={JOB_NAME}")
    print(f"passed  {check.__name__}", flush=True)
    return True


def main(names: list[str]) -> None:
    checks = {check.__name__: check for check in CHECKS}
    if set(names) - set(checks):
        sys.exit(f"The checks are {', '.join(checks)}.")
    if not shutil.which("sbatch"):
        sys.exit("There is no sbatch here. Run this where you submit jobs.")
    os.environ["OMP_NUM_THREADS"] = "1"
    with chdir(folder := Path(tempfile.mkdtemp(prefix="slurm-check-", dir=".")).absolute()):
        Simulation(n_genes=100, n_programs=4).write_compendium(Path("compendium.h5"), 240)
        unbroken = [*TRAIN, *SMALL, "data.path=compendium.h5", "name=unbroken"]
        subprocess.run([sys.executable, *unbroken], check=True, capture_output=True)
        results = [passes(checks[name]) for name in names or checks]
    if not all(results):
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
