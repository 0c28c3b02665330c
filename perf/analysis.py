"""Cox screening beside R's survival, PERMANOVA beside vegan and scikit-bio, and the two commands whole."""

import subprocess
from functools import partial

import numpy as np
import pandas as pd
from measure import DR_MODELS, SHARED, WORK, print_table, run_parts, run_process, timed
from scipy.spatial.distance import pdist

import dr_models

DLBCL = SHARED / "reference" / "dlbcl"
METABOLITES = SHARED / "reference" / "metabolomics" / "06_pca_eg_metabolomics.csv"
PERMUTATIONS = 9999

COXPH = """
library(survival)
y <- Surv(x[, 1], x[, 2]); x <- x[, -(1:2)]; control <- coxph.control()
wald <- function(j) {
  fit <- coxph.fit(x[, j, drop = FALSE], y, NULL, NULL, NULL, control, NULL, "efron", NULL, resid = FALSE)
  fit$coefficients / sqrt(fit$var[1])
}
seconds <- Inf
for (again in 1:3) seconds <- min(seconds, system.time(z <- vapply(seq_len(ncol(x)), wald, 0))[[3]])
result <- c(seconds, z)
"""
ADONIS = """
suppressMessages(library(vegan))
groups <- factor(x[, 1]); distances <- dist(x[, -1])
run <- function(count) system.time(fit <<- adonis2(distances ~ groups, permutations = count))[[3]]
fixed <- min(run(1), run(1))
result <- c(fixed + (run({count}) - fixed) * {scale}, fit$F[1])
"""


def run_r(script: str, matrix: np.ndarray) -> np.ndarray:
    """Run a script that finds the matrix in `x` and leaves numbers in `result`."""
    path = WORK / "analysis.bin"
    matrix.astype(float).T.tofile(path)
    read = f'x <- matrix(readBin("{path}", "double", {matrix.size}), {len(matrix)})'
    program = f'{read}\n{script}\ncat(sprintf("%.15g", result))'
    done = subprocess.run(["Rscript", "-"], input=program, stdout=subprocess.PIPE, text=True, check=True)
    return np.array(done.stdout.split(), float)


def cox() -> None:
    genes = pd.read_csv(DLBCL / "expression.csv.gz", index_col=0).to_numpy()
    clinical = pd.read_csv(DLBCL / "survival.csv")
    rng = np.random.default_rng(0)
    problems = {"DLBCL": (genes, clinical["time"], clinical["status"])} | {
        f"simulated {size}": (rng.normal(size=(n, p)), rng.permutation(n) + 1.0, rng.random(n) < 0.6)
        for size, n, p in [("small", 40, 5000), ("large", 2400, 2000)]
    }
    rows = []
    for name, (x, time, event) in problems.items():
        ours, fits = timed(partial(dr_models.cox_wald, x, time, event), 5)
        theirs, *z = run_r(COXPH, np.column_stack([time, event, x]))
        rows.append(
            {
                "data": f"{name}, {x.shape[0]} x {x.shape[1]}",
                "cox_wald (s)": ours,
                "coxph.fit loop (s)": theirs,
                "ratio": theirs / ours,
                "largest z difference": float((fits["z"] - z).abs().max(skipna=False)),
            }
        )
    print_table("One Cox model a gene, after warm-up; both use one thread", rows)


def permanova() -> None:
    rows = [compare_permanova(*size) for size in [(100, 550, 4), (2000, 550, 4), (2000, 5000, 10)]]
    print_table(
        f"PERMANOVA, {PERMUTATIONS} permutations, after warm-up. Peers are given the distances, "
        "free of charge. At 2,000 samples vegan's time is scaled up from 99 permutations and "
        "that of scikit-bio's Cython engine from 199.",
        rows,
    )


def compare_permanova(n_samples: int, n_features: int, n_groups: int) -> dict[str, object]:
    from skbio.stats import distance

    groups = np.arange(n_samples) % n_groups
    x = np.random.default_rng(0).normal(size=(n_samples, n_features)) + 0.01 * groups[:, None]
    small = n_samples <= 100
    repeats = 5 if small else 1
    dr_models.permanova(x, groups, 1)
    ours, result = timed(lambda: dr_models.permanova(x, groups, PERMUTATIONS), repeats)

    distances, peers, statistics = distance.DistanceMatrix(pdist(x)), {}, []
    given, _ = timed(
        lambda: dr_models.permanova(distances.data, groups, PERMUTATIONS, "precomputed"), repeats
    )
    for engine, count in {"numba": PERMUTATIONS, "cython": PERMUTATIONS if small else 199}.items():
        run = partial(distance.permanova, distances, groups, engine=engine)
        fixed, _ = timed(partial(run, permutations=1), 2)
        seconds, fit = timed(partial(run, permutations=count), repeats)
        peers[f"scikit-bio, {engine} (s)"] = fixed + (seconds - fixed) * (PERMUTATIONS - 1) / (count - 1)
        statistics.append(fit["test statistic"])
    if n_features < 1000:  # R's dist alone takes minutes on the widest problem
        count = PERMUTATIONS if small else 99
        script = ADONIS.format(count=count, scale=(PERMUTATIONS - 1) / (count - 1))
        peers["vegan (s)"], statistic = run_r(script, np.column_stack([groups, x]))
        statistics.append(statistic)
    return {
        "samples x features, groups": f"{n_samples} x {n_features}, {n_groups}",
        "ours from features (s)": ours,
        "ours from distances (s)": given,
        **peers,
        "ratio from features": min(peers.values()) / ours,
        "ratio from distances": min(peers.values()) / given,
        "largest F difference": float(np.abs(np.array(statistics) - result.f).max()),
    }


def commands() -> None:
    out = WORK / "analysis"
    runs = {
        "survival, DLBCL": ["survival", DLBCL / "expression.csv.gz", "--clinical", DLBCL / "survival.csv"],
        "explore, metabolomics": ["explore", METABOLITES, "--group", "Group"],
    }
    usages = {name: run_process(DR_MODELS, *words, "-o", out, "--overwrite") for name, words in runs.items()}
    rows = [{"command": name, "seconds": use.seconds, "GB": use.private_gb} for name, use in usages.items()]
    print_table("The commands with their defaults, start-up included", rows)


if __name__ == "__main__":
    run_parts(cox, permanova, commands)
