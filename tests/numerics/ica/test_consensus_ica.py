import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

from dr_models.errors import UserError
from dr_models.numerics.ica import IcaSettings, NoCredibleComponent, consensus_ica, runs
from dr_models.numerics.pca import principal_axes

SETTINGS = IcaSettings(8, n_runs=5)


def timeless(result):
    return [replace(run, seconds=0) for run in result.runs]


def noise(*shape):
    rows = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return rows - rows.mean(0)


@pytest.mark.parametrize("solver", ["lbfgs", "fastica"])
def test_recovers_planted_programs_in_one_sign_and_order(planted, matches, solver):
    rows, programs = planted
    first, second = (consensus_ica(rows, replace(SETTINGS, seed=seed, solver=solver)) for seed in (0, 1))
    assert matches(programs, first.components).min() > 0.99
    assert first.credibility.tolist() == [1] * 8 and all(run.converged for run in first.runs)
    assert (first.components * second.components).mean(1).min() > 0.999
    torch.testing.assert_close(first.components.var(1, correction=0), torch.ones(8))


def test_activities_are_least_squares_and_explain_the_stated_variance(planted):
    rows = planted[0] - planted[0].mean(1, keepdim=True)
    result = consensus_ica(rows, replace(SETTINGS, n_components=30))
    assert 8 <= len(result.components) < result.n_whitened == 30
    activities = np.linalg.lstsq(result.components.numpy().T, rows.numpy().T)[0].T
    np.testing.assert_allclose(rows @ result.unmixing.T, activities, atol=1e-5)
    residual = (rows.numpy() - activities @ result.components.numpy()) ** 2
    assert result.explained_variance == pytest.approx(
        1 - residual.sum() / float(rows.square().sum()), abs=1e-5
    )


def test_counts_components_that_are_one_gene(planted):
    rows = planted[0].clone()
    rows[:, :2] += 20 * noise(60, 2)
    assert consensus_ica(rows, replace(SETTINGS, n_components=10)).n_single_gene == 2


def test_too_many_components_for_the_genes_are_pointed_out(caplog):
    consensus_ica(noise(100, 20), IcaSettings(1.0, n_runs=3))
    assert "are a single gene each" in caplog.text


def test_a_run_does_not_depend_on_the_batch(planted, monkeypatch):
    settings, results = replace(SETTINGS, n_components=20), []
    for plan in ((1, 1), (1, 3), (2, 1), (2, 2)):
        monkeypatch.setattr(runs, "plan_batches", lambda *_, plan=plan: plan)
        results.append(consensus_ica(planted[0], settings))
        assert timeless(results[0]) == timeless(results[-1])
        assert torch.equal(results[0].components, results[-1].components)


def test_the_batch_shrinks_with_free_memory(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(runs, "usable_memory", lambda: 10**12)
    memory, sizes = psutil.virtual_memory(), []
    for free in (10**9, 16 * 10**9, 10**12):
        monkeypatch.setattr(psutil, "virtual_memory", lambda free=free: memory._replace(available=free))
        sizes.append(runs.plan_batches(torch.empty(3300, 19863, device="meta"), 100, 1)[0])
    assert 1 == sizes[0] < sizes[1] < sizes[2] == 64


def test_the_batches_of_all_local_ranks_stay_within_the_jobs_limit(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    memory = psutil.virtual_memory()._replace(available=10**12)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(runs, "usable_memory", lambda: 64 * 10**9)
    for n_local in (1, 4):
        n_batches, size = runs.plan_batches(torch.empty(3300, 19863, device="meta"), 100, n_local)
        assert 16 < 1.83 * n_local * n_batches * size <= 32  # GB


def test_a_stopped_job_resumes_and_takes_more_runs(planted, tmp_path):
    rows, seen, n_threads = planted[0], [], threading.active_count()

    def stop_after_two(record):
        seen.append(record)
        if record.index == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        consensus_ica(rows, SETTINGS, run_folder=tmp_path, after_run=stop_after_two)
    assert threading.active_count() == n_threads
    more = replace(SETTINGS, n_runs=7)
    resumed = consensus_ica(
        rows, more, run_folder=tmp_path, principal_axes=lambda *_: pytest.fail("whitened")
    )
    assert resumed.runs[:2] == seen  # down to their seconds
    assert len(list(tmp_path.glob("run-*"))) == 7
    assert torch.equal(resumed.components, consensus_ica(rows, more).components)


@pytest.mark.parametrize("change", ["data", "seed", "size", "damage"])
def test_saved_runs_that_do_not_fit_are_computed_again(planted, tmp_path, change, caplog):
    rows = planted[0]
    consensus_ica(rows, SETTINGS, run_folder=tmp_path)
    rows = rows.flip(1) if change == "data" else rows
    settings = replace(SETTINGS, seed=int(change == "seed"), n_components=7 if change == "size" else 8)
    if change == "damage":
        (path := tmp_path / "run-002.safetensors").write_bytes(path.read_bytes()[:-9])
    again = consensus_ica(rows, settings, run_folder=tmp_path)
    assert torch.equal(again.components, consensus_ica(rows, settings).components)
    assert "computed again" in caplog.text


def test_cached_axes_serve_a_smaller_size(planted, matches):
    rows, programs = planted
    cached = principal_axes(rows - rows.mean(1, keepdim=True))
    result = consensus_ica(rows, SETTINGS, principal_axes=lambda *_: cached)
    assert result.n_whitened == 8 and matches(programs, result.components).min() > 0.99


RANK = """
import sys, torch, torch.distributed as dist
from pathlib import Path
from dr_models.numerics import pca
from dr_models.numerics.ica import IcaSettings, consensus_ica, runs
from dr_models.numerics.ranks import Ranks

rank, folder = int(sys.argv[1]), Path(sys.argv[2])
dist.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
pca.BLOCK_ROWS, own, start = 400, [], runs._Runner._start
runs._Runner._start = lambda self, index, retries: own.append(index) or start(self, index, retries)
rows = torch.load(folder / "rows.pt")
for _ in range(2):
    result = consensus_ica(rows, IcaSettings(8, n_runs=5), ranks=Ranks.current(), run_folder=folder / "runs")
torch.save((result.components, sorted(own), len(result.runs)), folder / f"{rank}.pt")
dist.destroy_process_group()
"""


def test_two_ranks_share_the_runs_and_find_what_one_process_finds(planted, tmp_path):
    torch.save(planted[0], tmp_path / "rows.pt")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(rank), tmp_path]) for rank in range(2)]
    assert [rank.wait(300) for rank in ranks] == [0, 0]
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert (first[1:], second[1:]) == (([0, 2, 4], 5), ([1, 3], 5))
    assert torch.equal(first[0], second[0])
    assert (first[0] * consensus_ica(planted[0], SETTINGS).components).mean(1).min() > 0.9999


def test_duplicated_samples_and_too_many_components_use_the_rank(planted, caplog):
    rows = planted[0][:6].repeat(5, 1)
    result = consensus_ica(rows - rows.mean(0), replace(SETTINGS, n_components=20))
    assert result.n_whitened == 5 and result.unmixing.isfinite().all()
    assert "n_components is 20, but the data have only rank 5" in caplog.text


def test_gaussian_data_are_called_so(planted, caplog):
    consensus_ica(planted[0], SETTINGS)
    assert not caplog.text
    with pytest.raises(NoCredibleComponent, match="Gaussian noise"):
        consensus_ica(noise(60, 3000), IcaSettings(n_runs=5))
    consensus_ica(noise(60, 3000), IcaSettings(3, n_runs=5))
    assert "may be noise" in caplog.text


def test_retries_are_bounded_and_recorded(planted):
    seen = []
    with pytest.raises(NoCredibleComponent, match="5 of 5 ICA runs did not converge in max_iter=3"):
        consensus_ica(planted[0], replace(SETTINGS, max_iter=3), after_run=seen.append)
    assert {(run.converged, run.retries, run.iterations) for run in seen} == {(False, 1, 6)}


def test_a_run_that_did_not_converge_finds_nothing(planted, monkeypatch, caplog):
    solver, failures = runs.SOLVERS["lbfgs"], [0, 0, 1]  # both attempts at one run, and the next one's first

    def failing(attempts, problem):
        for attempt in solver(attempts, problem):
            if attempt.index in failures:
                failures.remove(attempt.index)
                attempt.converged = False
            yield attempt

    monkeypatch.setitem(runs.SOLVERS, "lbfgs", failing)
    result = consensus_ica(planted[0], SETTINGS)
    assert [(run.converged, run.retries) for run in result.runs[:3]] == [(False, 1), (True, 1), (True, 0)]
    assert result.credibility.tolist() == pytest.approx([0.8] * 8) and "1 of 5 ICA runs" in caplog.text


def test_an_error_in_a_batch_reaches_the_caller(planted, monkeypatch):
    monkeypatch.setitem(runs.SOLVERS, "lbfgs", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        consensus_ica(planted[0], SETTINGS)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (torch.zeros(5, 40), "no variation"),
        (noise(5, 1).expand(5, 41) * 0.7, "no variation"),
        (torch.ones(1, 40), "at least 2 samples"),
        (noise(5, 40).index_fill(1, torch.tensor(3), torch.nan), "NaN"),
    ],
)
def test_unusable_data_get_a_message(rows, message):
    with pytest.raises(UserError, match=message):
        consensus_ica(rows, SETTINGS)


BAD = {
    "n_components": [0, -1, 1.5, 0.0, True, "all", None, float("nan")],
    "n_runs": [0, 2.5],
    "seed": [-1],
    "solver": ["newton", ["lbfgs"]],
    "max_iter": [0],
    "tol": [0, 1.0, "1e-4"],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in BAD for value in BAD[name]])
def test_bad_settings_are_named(name, value):
    with pytest.raises(UserError, match=f"^{name} is "):
        IcaSettings(**{name: value})
