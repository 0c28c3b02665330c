"""Consensus ICA on a GPU: agreement with the CPU, and the paper's whole job on simulated data."""

import faulthandler
import sys
import time
from functools import partial

import torch
from measure import print_table, run_parts, timed

from dr_models.numerics.ica import IcaResult, IcaSettings, RunRecord, consensus_ica
from dr_models.numerics.ica.passes import WhiteGenes
from dr_models.numerics.pca import PrincipalAxes, principal_axes

TIME_LIMIT = 325  # seconds, after which the process ends as failed wherever it is


def simulate(n_samples: int, n_genes: int, n_programs: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Centred samples in which programs of about 40 genes each lie under noise, and those programs."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        programs = torch.randn(n_programs, n_genes) * (torch.rand(n_programs, n_genes) < 40 / n_genes)
        sizes = torch.linspace(1, 0.3, n_programs)
        rows = torch.empty(n_samples, n_genes).normal_(std=0.5)
        for block in rows.split(8192):
            block.addmm_(torch.randn(len(block), n_programs) * sizes, programs)
    return rows.sub_(rows.mean(0)), programs


def matches(wanted: torch.Tensor, found: torch.Tensor) -> torch.Tensor:
    """Each wanted row's largest |r| with a found one."""
    a, b = (torch.nn.functional.normalize(x - x.mean(1, keepdim=True)).cuda() for x in (wanted, found))
    return (a @ b.T).abs().amax(1)


def distance(ours: torch.Tensor, reference: torch.Tensor) -> float:
    return float((ours.cpu() - reference).norm() / reference.norm())


def agreement() -> None:
    rows, _ = simulate(700, 6001, 101)
    checks = {}
    for name, matrix in {"wide": rows, "tall": rows.T - rows.T.mean(0)}.items():
        gpu, cpu = principal_axes(matrix, 101), principal_axes(matrix.cpu().double(), 101)
        checks[f"PCA variances, {name}"] = distance(gpu.variances, cpu.variances), 1e-5
        checks[f"PCA subspace, {name}"] = (
            1 - float((gpu.axes.cpu() @ cpu.axes.float().T).norm(dim=1).min()),
            1e-5,
        )
    white = principal_axes(rows - rows.mean(1, keepdim=True), 101).axes * rows.shape[1] ** 0.5
    rotation = torch.linalg.qr(torch.randn(101, 101)).Q.contiguous()
    genes, exact = WhiteGenes(white), WhiteGenes(white.cpu()).exact(rotation)
    checks["a pass in float32"] = distance(genes.exact(rotation.cuda()), exact), 1e-4
    checks["a pass in float16"] = distance(genes.rough(rotation.cuda()), exact), 1e-2
    for solver in ("lbfgs", "fastica"):
        settings = IcaSettings(101, n_runs=6, solver=solver)
        on_gpu, again, on_cpu = (consensus_ica(matrix, settings) for matrix in (rows, rows, rows.cpu()))
        checks[f"{solver}: components more or fewer"] = (
            abs(len(on_gpu.components) - len(on_cpu.components)),
            0,
        )
        checks[f"{solver}: 1 - least |r|"] = (
            1 - float(matches(on_cpu.components, on_gpu.components).min()),
            1e-3,
        )
        checks[f"{solver}: the same seed again"] = distance(on_gpu.components, again.components.cpu()), 0
    table = [{"check": name, "difference": found, "limit": limit} for name, (found, limit) in checks.items()]
    print_table("CUDA against the CPU, on simulated data", table)
    if failed := [name for name, (found, limit) in checks.items() if not found <= limit]:
        sys.exit(f"CUDA and CPU disagree: {', '.join(failed)}")


def summary(result: IcaResult, programs: torch.Tensor) -> dict[str, object]:
    runs, recovered = result.runs, int((matches(programs, result.components) > 0.95).sum())
    return {
        "converged": f"{sum(run.converged for run in runs)} of {len(runs)}",
        "iterations a run": sum(run.iterations for run in runs) / len(runs),
        "credible": len(result.components),
        "programs at r > 0.95": f"{recovered} of {len(programs)}",
    }


def compendium() -> None:
    rows, programs = simulate(3000, 10860, 150)
    table = []
    for device in ("cuda", "cpu"):
        seconds, result = timed(partial(consensus_ica, rows.to(device), IcaSettings(234)), 2)
        table.append({"device": device, "seconds": seconds, **summary(result, programs)})
    print_table(f"Simulated 3,000 x 10,860, 25 runs, {torch.get_num_threads()} CPU threads", table)


def paper() -> None:
    rows, programs = simulate(139_786, 19_863, 2500)
    times = {}

    def timed_axes(*arguments: object) -> PrincipalAxes:
        times["whitening, s"], axes = timed(lambda: principal_axes(*arguments))
        return axes

    def show(run: RunRecord) -> None:
        print(
            f"{time.perf_counter() - begun:4.0f} s: run {run.index + 1}, {run.iterations} iterations",
            flush=True,
        )

    torch.cuda.synchronize()
    begun = time.perf_counter()
    result = consensus_ica(rows, IcaSettings(3300), after_run=show, principal_axes=timed_axes)
    times["in all, s"] = time.perf_counter() - begun
    row = {**times, "peak GB": torch.cuda.max_memory_allocated() / 1e9, **summary(result, programs)}
    print_table("The paper's job on simulated data: 139,786 x 19,863, 3,300 components, 25 runs", [row])
    if (matches(programs, result.components) > 0.95).float().mean() < 0.9:
        sys.exit("Fewer than 90% of the planted programs were recovered.")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This check needs a CUDA device, and torch finds none.")
    faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    run_parts(agreement, compendium, paper)
