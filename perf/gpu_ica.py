"""Consensus ICA on a GPU: agreement with the CPU, and the paper's whole job, on simulated data.

Each result is printed as it comes, the most important first. A failed part does not stop the later ones.
"""

import faulthandler
import time
from functools import partial

import torch
from gpu import check, run_on_gpu
from measure import timed

from dr_models.numerics.fill import infer_factors
from dr_models.numerics.ica import IcaResult, IcaSettings, RunRecord, consensus_ica
from dr_models.numerics.ica.passes import WhiteGenes
from dr_models.numerics.pca import PrincipalAxes, principal_axes

TIME_LIMIT = 235  # seconds, after which the process ends as failed wherever it is
PAPER = (139_786, 19_863, 2500)  # samples, genes and simulated programs


def simulate(n_samples: int, n_genes: int, n_programs: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Centred samples in which programs of about 40 genes each lie under noise, and those programs."""
    torch.manual_seed(0)
    programs = torch.randn(n_programs, n_genes, device="cuda")
    programs *= torch.rand_like(programs) < 40 / n_genes
    sizes = torch.linspace(1, 0.3, n_programs, device="cuda")
    rows = torch.empty(n_samples, n_genes, device="cuda").normal_(std=0.5)
    for block in rows.split(8192):
        block.addmm_(torch.randn(len(block), n_programs, device="cuda") * sizes, programs)
    return rows.sub_(rows.mean(0)), programs


def matches(wanted: torch.Tensor, found: torch.Tensor) -> torch.Tensor:
    """Each wanted row's largest |r| with a found one."""
    a, b = (torch.nn.functional.normalize(x - x.mean(1, keepdim=True)).cuda() for x in (wanted, found))
    return (a @ b.T).abs().amax(1)


def distance(ours: torch.Tensor, reference: torch.Tensor) -> float:
    return float((ours.cpu() - reference).norm() / reference.norm())


def summary(result: IcaResult, programs: torch.Tensor) -> str:
    runs, recovered = result.runs, int((matches(programs, result.components) > 0.95).sum())
    return (
        f"{sum(run.converged for run in runs)} of {len(runs)} runs converged in "
        f"{sum(run.iterations for run in runs) / len(runs):.0f} passes each; {len(result.components)} "
        f"credible components; {recovered} of {len(programs)} programs at r > 0.95"
    )


def agreement(shape: tuple[int, int, int] = (700, 6001, 101)) -> None:
    """CUDA against the CPU"""
    rows, size = simulate(*shape)[0], shape[2]
    white = principal_axes(rows - rows.mean(1, keepdim=True), size).axes * rows.shape[1] ** 0.5
    rotations = torch.linalg.qr(torch.randn(3, size, size)).Q.contiguous()
    genes, on_host = WhiteGenes(white), WhiteGenes(white.cpu())
    exact, subset = on_host.exact(rotations), on_host.subset(rotations, 0)
    check("a pass in float32", distance(genes.exact(rotations.cuda()), exact), 1e-4)
    check("a pass in float16", distance(genes.rough(rotations.cuda()), exact), 1e-2)
    check("a pass over a subset", distance(genes.subset(rotations.cuda(), 0), subset), 2e-2)
    for solver in ("lbfgs", "fastica"):
        settings = IcaSettings(size, n_runs=6, solver=solver)
        on_gpu, again, on_cpu = (consensus_ica(x, settings).components for x in (rows, rows, rows.cpu()))
        check(f"{solver}: components more or fewer", abs(len(on_gpu) - len(on_cpu)), 0)
        check(f"{solver}: 1 - least |r|", 1 - float(matches(on_cpu, on_gpu).min()), 1e-3)
        check(f"{solver}: the same seed again", distance(on_gpu, again.cpu()), 0)
    for name, matrix in {"wide": rows, "tall": rows.T - rows.T.mean(0)}.items():
        gpu, cpu = principal_axes(matrix, size), principal_axes(matrix.cpu().double(), size)
        check(f"PCA variances, {name}", distance(gpu.variances, cpu.variances), 1e-5)
        inside = (gpu.axes.cpu() @ cpu.axes.float().T).norm(dim=1)
        check(f"PCA subspace, {name}", 1 - float(inside.min()), 1e-5)
    holed = rows.masked_fill(torch.rand_like(rows) < 0.05, torch.nan)
    model = holed, white, torch.ones_like(white[0])
    expected = infer_factors(*(each.cpu() for each in model))
    check("filling missing genes", distance(infer_factors(*model), expected), 1e-5)


def papers_job(rows: torch.Tensor, size: int, n_runs: int) -> tuple[float, IcaResult]:
    def whitening(rows: torch.Tensor, size: int, *ranks: object) -> PrincipalAxes:
        axes = principal_axes(rows, size * 4096 // 3300, *ranks)  # as many as training keeps for a sweep
        torch.cuda.synchronize()
        print(f"{time.perf_counter() - begun:5.1f} s: whitened", flush=True)
        return axes

    def show(run: RunRecord) -> None:
        print(
            f"{time.perf_counter() - begun:5.1f} s: run {run.index + 1}, {run.iterations} passes", flush=True
        )

    torch.cuda.synchronize()
    begun = time.perf_counter()
    result = consensus_ica(rows, IcaSettings(size, n_runs), after_run=show, principal_axes=whitening)
    return time.perf_counter() - begun, result


def paper(shape: tuple[int, int, int] = PAPER, size: int = 3300, n_runs: int = 25) -> None:
    """The paper's job, from rows on the device: 25 runs of 3,300 components on 139,786 x 19,863"""
    rows, programs = simulate(*shape)
    seconds, result = papers_job(rows, size, n_runs)
    beside = (torch.cuda.max_memory_allocated() - rows.nbytes) / 1e9
    print(f"{seconds:.1f} s in all (the goal is 120), and {beside:.1f} GB beside the rows", flush=True)
    print(summary(result, programs), flush=True)
    check(
        "share of programs missed", float((matches(programs, result.components) <= 0.95).float().mean()), 0.1
    )


def small_card(shape: tuple[int, int, int] = PAPER, size: int = 3300, n_bytes: int = 15 * 10**9) -> None:
    """Two runs of that job with 15 GB free beside the rows, which training would stream"""
    rows = simulate(*shape)[0]
    torch.cuda.empty_cache()
    ballast = rows.new_empty(max(torch.cuda.mem_get_info()[0] - n_bytes, 0), dtype=torch.uint8)
    _, result = papers_job(rows, size, 2)
    del ballast
    check("runs that did not converge", sum(not run.converged for run in result.runs), 0)


def many_genes(shape: tuple[int, int, int] = (32_000, 30_000, 1000)) -> None:
    """The PCA of 32,000 x 30,000, beyond what CUDA's eigendecomposition takes"""
    rows, programs = simulate(*shape)
    seconds, axes = timed(lambda: principal_axes(rows, 2 * len(programs)).axes.cpu())
    print(f"{seconds:.1f} s for {len(axes):,} axes", flush=True)
    inside = (torch.nn.functional.normalize(programs) @ axes.cuda().T).norm(dim=1)
    check("the median program's share outside the axes", 1 - float(inside.square().median()), 0.05)


def compendium(shape: tuple[int, int, int] = (3000, 10_860, 150), size: int = 234) -> None:
    """25 runs of 234 components on 3,000 x 10,860"""
    rows, programs = simulate(*shape)
    for device in ("cuda", "cpu"):
        seconds, result = timed(partial(consensus_ica, rows.to(device), IcaSettings(size)))
        print(f"{device}: {seconds:.2f} s; {summary(result, programs)}", flush=True)


if __name__ == "__main__":
    faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)
    run_on_gpu(agreement, paper, small_card, many_genes, compendium)
