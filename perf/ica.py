"""Consensus ICA beside its peers, end to end and with equal threads; and whitening at the paper's size."""

import json
import logging
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import torch
from joblib import Parallel, delayed
from measure import DR_MODELS, ROOT, SHARED, WORK, print_table, run_parts, run_process, timed
from sklearn.decomposition import FastICA

from dr_models import ConsensusICA
from dr_models.data.compendium import open_compendium
from dr_models.data.simulate import Simulation
from dr_models.models.cica import MANY_AXES
from dr_models.numerics.ica import NoCredibleComponent
from dr_models.numerics.ica.batch import Problem
from dr_models.numerics.ica.consensus import credible_directions
from dr_models.numerics.ica.passes import WhiteGenes, contrasts
from dr_models.numerics.ica.solvers import _Glide, _Settle
from dr_models.numerics.ica.whitening import whiten
from dr_models.numerics.pca import PrincipalAxes, Rows, principal_axes
from dr_models.numerics.ranks import ALONE, Ranks

THREADS = torch.get_num_threads()
FEW = max(THREADS, 2)  # runs on which a slow peer is timed
STUDIES = SHARED / "data" / "studies"
PYTHONS = {
    "stabilized-ica": ROOT / ".venv-stabilized-ica" / "bin" / "python",
    "robustica": Path(sys.executable),
}
os.environ["PYTHONWARNINGS"] = "ignore"  # peers' workers warn of every run that reaches max_iter
warnings.filterwarnings("ignore", module="sklearn|picard|fastica_torch")


def scikit_learn(white: np.ndarray, seed: int) -> np.ndarray:
    return FastICA(whiten=False, random_state=seed).fit(white.T).components_


def python_picard(white: np.ndarray, seed: int) -> np.ndarray:
    from picard import picard

    # Its own tolerance of 1e-7 asks for far more than FastICA's stopping test does.
    return picard(white, whiten=False, centering=False, tol=1e-3, max_iter=200, random_state=seed)[1]


def fastica_torch(white: np.ndarray, seed: int) -> np.ndarray:
    from fastica_torch import FastICA

    return FastICA(whiten=False, random_state=seed).fit(torch.tensor(white).T).components_.numpy()


@dataclass(frozen=True)
class Job:
    title: str
    values: np.ndarray  # samples x genes
    share: int | float = 0.9
    n_runs: int = 25
    standardize: bool = True
    n_timed: int | None = None  # our runs and scikit-learn's, where all would take too long

    def centred(self) -> np.ndarray:
        rows = self.values - self.values.mean(0)
        if self.standardize:
            rows /= np.maximum(rows.std(0), 1e-6)
        return rows - rows.mean(1, keepdims=True)

    def scaled(self, seconds: float, in_runs: float, n_timed: int) -> dict[str, Any]:
        return {"runs timed": n_timed, "seconds": seconds + in_runs * (self.n_runs / n_timed - 1)}


def ours(job: Job) -> tuple[dict[str, Any], ConsensusICA]:
    n_timed = job.n_timed or job.n_runs
    ica = ConsensusICA(job.share, n_timed, job.standardize, random_state=0, device="cpu")
    seconds, _ = timed(lambda: ica.fit(job.values))
    in_runs = min(sum(run.seconds for run in ica.runs_) / min(THREADS, n_timed), seconds)
    quality = {"contrast": np.mean([run.contrast for run in ica.runs_]), "credible": ica.n_components_}
    return {"tool": "dr_models", **job.scaled(seconds, in_runs, n_timed), **quality}, ica


def attempt(solver: Callable[[np.ndarray, int], np.ndarray], white: np.ndarray, seed: int) -> np.ndarray:
    """FastICA can break down in float32. Such a run is done again in float64, as a user would."""
    with suppress(ValueError, torch.linalg.LinAlgError):
        if np.isfinite(rotation := solver(white, seed)).all():
            return rotation
    return solver(white.astype(float), seed)


def by_hand(
    job: Job, solver: Callable[[np.ndarray, int], np.ndarray], size: int, n_timed: int
) -> dict[str, Any]:
    """Whiten once in float32, give each core a run of its own, and apply our consensus rule."""
    Parallel(THREADS)(
        delayed(solver)(np.random.default_rng(0).laplace(size=(2, 500)).astype("f"), 0) for _ in range(FEW)
    )
    start = time.perf_counter()
    rows = job.centred()
    top = [len(rows) - size, len(rows) - 1]
    white = scipy.linalg.eigh(rows @ rows.T, subset_by_index=top)[1].T @ rows
    white /= white.std(1, keepdims=True)
    runs = (delayed(attempt)(solver, white, seed) for seed in range(n_timed))
    in_runs, found = timed(lambda: Parallel(THREADS)(runs))
    rotations = [torch.tensor(rotation, dtype=torch.float32) for rotation in found]
    n_credible = len(credible_directions(rotations, n_timed)[0])
    row = job.scaled(time.perf_counter() - start, in_runs, n_timed)
    row["contrast"] = mean_contrast(torch.cat(rotations).numpy() @ white)
    if n_timed == (job.n_timed or job.n_runs):
        row["credible"] = n_credible
    return {"tool": f"{solver.__name__.replace('_', '-')}, whitened once", **row}


def whole_tool(job: Job, tool: str, size: int, precision: str) -> dict[str, Any]:
    if not PYTHONS[tool].exists():
        return {"tool": f"{tool}: not installed (see perf/peers)"}
    rows, output = WORK / "ica-rows.npy", WORK / "ica-peer.npz"
    np.save(rows, job.centred().astype(precision))
    script = ROOT / "perf" / "peers" / "ica_tools.py"
    command = [PYTHONS[tool], script, tool, rows, size, FEW, THREADS, output]
    if (done := subprocess.run(list(map(str, command)), stderr=subprocess.PIPE, text=True)).returncode:
        return {"tool": f"{tool}, given {precision}, fails: {done.stderr.splitlines()[-1]}"}
    with np.load(output) as found:
        times = job.scaled(float(found["seconds"]), float(found["in_runs"]), FEW)
        return {"tool": f"{tool}, given {precision}", **times, "contrast": mean_contrast(found["sources"])}


def mean_contrast(sources: np.ndarray) -> float:
    """Of the sources that a peer's run did not lose to rounding."""
    sources = sources[sources.std(1) > 0]
    rows = torch.tensor(sources / sources.std(1, keepdims=True), dtype=torch.float32)
    return float(torch.cat([contrasts(torch.eye(len(block)), block) for block in rows.split(64)]).mean())


def compare(job: Job, every_peer: bool = True) -> ConsensusICA:
    ConsensusICA(2, 1, False).fit(np.random.default_rng(0).standard_t(3, (3, 500)))  # loads the kernel
    row, ica = ours(job)
    size = ica.n_whitened_
    table = [row, by_hand(job, scikit_learn, size, job.n_timed or job.n_runs)]
    if every_peer:
        table += [by_hand(job, solver, size, FEW) for solver in (python_picard, fastica_torch)]
        table += [
            whole_tool(job, tool, size, precision) for tool in PYTHONS for precision in ("float64", "float32")
        ]
    for peer in table[1:]:
        peer["times ours"] = peer["seconds"] / row["seconds"] if "seconds" in peer else ""
    shape = "{:,} x {:,}".format(*job.values.shape)
    converged = f"{sum(run.converged for run in ica.runs_)} of our {len(ica.runs_)} runs converged"
    title = f"{job.title}: {shape}, {size} components, seconds scaled to {job.n_runs} runs, {THREADS} threads"
    print_table(f"{title}; {converged}", table)
    return ica


def load(path: Path) -> np.ndarray:
    values = np.vstack([block for _, block in open_compendium(path).blocks()])
    return values[~np.isnan(values).any(1)]


def few_components() -> None:
    """The fits are short, so each tool has the best of three."""
    simulation, table = Simulation(3100, 30, 19), []
    for n_samples in (70, 700):
        job = Job("", simulation.study(10**6, n_samples).astype("f"), 30)
        peers = {scikit_learn: job.n_runs, python_picard: FEW, fastica_torch: FEW}
        tools = [lambda job=job: ours(job)[0], *(partial(by_hand, job, s, 30, n) for s, n in peers.items())]
        rows = [min((tool() for _ in range(3)), key=lambda row: row["seconds"]) for tool in tools]
        table += [
            {"samples": n_samples, **row, "times ours": row["seconds"] / rows[0]["seconds"]} for row in rows
        ]
    print_table(f"Simulated, 3,100 genes, 30 components, {THREADS} threads", table)


def compendium() -> None:
    if not (path := WORK / "common.h5").exists():
        genes = STUDIES / "common_genes.txt"
        run_process(DR_MODELS, "prepare", *sorted(STUDIES.glob("*.h5")), "--genes", genes, "-o", path)
    compare(Job("The real compendium's fully measured samples", load(path)))


def precise() -> None:
    files = (SHARED / "data" / "precise" / name for name in ("log_tpm.csv.gz", "S.csv.gz"))
    expression, published = (pd.read_csv(file, index_col=0).T for file in files)
    ica = compare(Job("PRECISE", expression.to_numpy(np.float32), 0.99, standardize=False))
    correlations = np.corrcoef(published[expression.columns], ica.components_)[:92, 92:]
    print(f"\nPublished components recovered at |r| > 0.9: {(np.abs(correlations).max(1) > 0.9).sum()} of 92")


def overlapping_modules(n_samples: int = 800, n_genes: int = 8000, n_modules: int = 90) -> np.ndarray:
    """Log2 of Poisson counts, moved by modules of very different sizes. The solver was not tuned on these."""
    rng = np.random.default_rng(23)
    members = rng.random((n_modules, n_genes)) < np.geomspace(0.003, 0.1, n_modules)[:, None]
    effects = rng.normal(size=(n_samples, n_modules)) @ (members * rng.gamma(2, 0.15, members.shape))
    counts = rng.poisson(np.exp(rng.normal(5, 1.2, n_genes) + effects + rng.normal(0, 0.2, effects.shape)))
    return np.log2(counts + 1).astype("f")


def simulated() -> None:
    compare(Job("Simulated counts", overlapping_modules()))
    simulation = Simulation(9000, n_programs=120, seed=11)
    compare(
        Job("Simulated programs", np.vstack([simulation.study(number, 60) for number in range(7)])), False
    )
    rng = np.random.default_rng(11)
    mixed = rng.normal(size=(400, 70)) @ rng.standard_t(5, (70, 12_000)) + rng.normal(size=(400, 12_000))
    job = Job("Simulated independent sources, FastICA's best case", mixed.astype("f"), 70, standardize=False)
    compare(job, every_peer=False)


def studies() -> None:
    for name, n_timed in {"Pickrell2010": None, "GSE24550": None, "Gordon2002": 10, "TCGA-HNSC": 4}.items():
        compare(Job(name, load(STUDIES / f"{name}.h5"), 1.0, 50, n_timed=n_timed), every_peer=False)


def small_studies(most_samples: int = 50) -> None:
    """The default scaling beside standardised genes. It times nothing."""
    logging.disable(logging.WARNING)
    fits = []
    for path in sorted((SHARED / "data").glob("*/*.h5")):
        if path.parent.name not in ("studies", "cohorts") or open_compendium(path).shape[0] > most_samples:
            continue
        values = load(path)
        for standardize in (True, "auto"):
            fits.append({"standardize": str(standardize), "credible": 0, "variance": 0.0, "centred": False})
            with suppress(NoCredibleComponent):
                ica = ConsensusICA(standardize=standardize, random_state=0, device="cpu").fit(values)
                errors = ica.inverse_transform(ica.transform(values)) - values
                fits[-1] |= {"credible": ica.n_components_, "centred": not ica.standardized_}
                fits[-1]["variance"] = 1 - np.mean(errors**2) / values.var(0).mean()
    table = [
        {
            "standardize": name,
            "studies": len(group),
            "only centred": group["centred"].sum(),
            "under 5 credible": (group["credible"] < 5).sum(),
            **{
                f"{column}, {which}": float(group[column].agg(which))
                for column in ("credible", "variance")
                for which in ("min", "median")
            },
        }
        for name, group in pd.DataFrame(fits).groupby("standardize")
    ]
    print_table(f"Studies of up to {most_samples} samples; the share of log2 variance reconstructed", table)


class Standardised:
    """A compendium's rows, straight from the file."""

    def __init__(self, path: Path) -> None:
        self._values = open_compendium(path).memory_map()
        self.shape = self._values.shape
        sums = np.zeros((2, self.shape[1]))
        for start in range(0, self.shape[0], 1024):
            block = self._values[start : start + 1024].astype(np.float64)
            sums += block.sum(0), np.einsum("ij,ij->j", block, block)
        mean, square = sums / self.shape[0]
        self._mean, self._scale = mean.astype("f"), np.sqrt(square - mean**2).astype("f")

    def __getitem__(self, rows: slice) -> torch.Tensor:
        return torch.from_numpy((self._values[rows] - self._mean) / self._scale)


def whiten_and_iterate(path: Path, size: int, output: Path) -> None:
    def as_train_does(rows: Rows, size: int | float, ranks: Ranks) -> PrincipalAxes:
        return principal_axes(rows, MANY_AXES, ranks)

    seconds, found = timed(lambda: whiten(Standardised(path), size, ALONE, None, as_train_does))
    problem = Problem(WhiteGenes(found.axes * found.axes.shape[1] ** 0.5), 1e-4, 1000, 1)
    start = torch.linalg.qr(torch.randn(1, size, size)).Q.contiguous()
    torch.set_num_threads(1)  # as in a real run
    stages = (kind.begin(start, problem) for kind in (_Glide, _Settle))
    steps = [timed(partial(stage.advance, problem))[0] / stage.PASSES for stage in stages]
    output.write_text(json.dumps([seconds, *steps]))


def paper(n_samples: int = 139_786, n_genes: int = 19_863, size: int = 3300, name: str = "paper.h5") -> None:
    path, output = WORK / name, WORK / "ica-paper.json"
    if not path.exists():
        run_process(DR_MODELS, "simulate", "--samples", n_samples, "--genes", n_genes, "-o", path)
    call = f"from ica import *; whiten_and_iterate(Path({str(path)!r}), {size}, Path({str(output)!r}))"
    usage = run_process(sys.executable, "-c", call, cwd=ROOT / "perf")
    whitening, subset, whole = json.loads(output.read_text())
    run = 72 * subset + 24 * whole
    row = {
        "whitening, s": whitening,
        "peak private GB": usage.private_gb,
        "iteration on a subset of the genes, core-s": subset,
        "on all, core-s": whole,
        "EXTRAPOLATED hours, 25 runs of 72 + 24 iterations": (whitening + 25 * run / THREADS) / 3600,
    }
    print_table(f"Simulated {n_samples:,} x {n_genes:,}, {size:,} components, {THREADS} threads", [row])


if __name__ == "__main__":
    run_parts(few_components, compendium, precise, simulated, studies, small_studies, paper)
