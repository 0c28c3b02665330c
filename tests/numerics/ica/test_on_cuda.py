"""Consensus ICA on the stand-in for CUDA."""

import threading
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

from dr_models.data.simulate import Simulation
from dr_models.numerics.ica import IcaSettings, consensus_ica, runs

SETTINGS = IcaSettings(8, n_runs=3)


def test_sixteen_runs_stay_within_their_launches_and_syncs(strict_cuda, matches):
    simulation = Simulation(2000, 80, seed=1)
    rows = torch.tensor(np.vstack([simulation.study(number, 60) for number in range(6)]))
    rows, settings = (rows - rows.mean(0)) / rows.std(0), IcaSettings(60, n_runs=16)
    on_cpu = consensus_ica(rows, settings)
    with strict_cuda() as ledger:
        found = consensus_ica(rows.cuda(), settings).components.cpu()
    assert ledger.counts["launches"] <= 16 * 450 and ledger.counts["syncs"] <= 16 * 15, ledger.sites
    # Rounding to float16 sends single runs elsewhere, so components near the cut can come and go.
    assert len(on_cpu.components) >= 55 and abs(len(found) - len(on_cpu.components)) <= 2
    assert matches(on_cpu.components[on_cpu.credibility == 1], found).min() > 0.98


@pytest.mark.parametrize("solver", ["lbfgs", "fastica"])
def test_a_resumed_job_finds_what_the_cpu_finds(planted, strict_cuda, tmp_path, solver):
    settings = replace(SETTINGS, solver=solver)
    with strict_cuda():
        first = consensus_ica(planted[0].cuda(), replace(settings, n_runs=2), run_folder=tmp_path)
        resumed = consensus_ica(planted[0].cuda(), settings, run_folder=tmp_path)
        assert resumed.runs[:2] == first.runs and resumed.components.is_cuda
        found = resumed.components.cpu()
    assert (found * consensus_ica(planted[0], settings).components).mean(1).min() > 0.9999


def test_runs_do_not_queue_behind_the_collectives_of_the_default_stream(planted, strict_cuda):
    threads = []
    with strict_cuda():
        torch.cuda.set_stream = lambda _: threads.append(threading.current_thread())  # undone on leaving
        consensus_ica(planted[0].cuda(), SETTINGS)
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


def test_a_small_card_gets_a_smaller_batch(strict_cuda):
    """The paper's shape of 3,300 components on 19,863 genes, at a fortieth."""
    rows = torch.from_numpy(np.random.default_rng(0).laplace(size=(82, 496)) + 100 * np.eye(82, 496)).float()
    settings, n_bytes = IcaSettings(82, n_runs=4), rows.nbytes + 4 * runs.values_needed(82, 496, 4)
    peaks = []
    for capacity in (n_bytes, 100 * n_bytes):
        with strict_cuda(n_bytes=capacity) as ledger:
            result = consensus_ica(rows.cuda(), settings)
        assert all(run.converged for run in result.runs)
        peaks.append(ledger.peak)
    assert n_bytes / 2 < peaks[0] <= n_bytes < peaks[1]


def test_the_gpu_check_passes_at_a_tiny_size(strict_cuda, monkeypatch, capsys):
    """Time on a GPU is too scarce to lose to a typo."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "perf")
    check, shape = import_module("gpu_ica"), (900, 300, 5)
    with strict_cuda(n_bytes=10**8):
        check.agreement(shape)
        check.paper(shape, 5, 3)
        check.small_card(shape, 5, 10**7)
        check.many_genes(shape)
        check.compendium(shape, 5)
    assert not import_module("gpu").failures and "5 of 5 programs" in capsys.readouterr().out
