"""Every command and Python entry point on simulated input of two sizes, beside the best peer if any.

The peers are those in perf/peers, and R with glmnet and survival; an absent one is skipped.
"""

import logging
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from typing import Any

import analysis
import logistic
import numpy as np
import pandas as pd
import psutil
from measure import DR_MODELS, WORK, Usage, print_table, run_parts, run_process, timed
from scipy.spatial.distance import pdist
from sklearn.decomposition import FastICA
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import dr_models as dr
from dr_models.analysis.survival.outcome import as_outcome
from dr_models.analysis.survival.splits import draw_splits
from dr_models.analysis.survival.validation import SurvivalSettings, validate
from dr_models.data.simulate import Simulation

N_GENES, N_PROGRAMS, SEED = 3100, 30, 19
SIZES = {"small": (900, 70), "10x": (9000, 700)}  # samples of the compendium, and of the study
COMMANDS = f"""\
--help
simulate --samples {{0}} --genes {N_GENES} --programs {N_PROGRAMS} --seed {SEED} -o simulated.h5
prepare simulated.h5 -o compendium.h5
train model=ae name=ae data.path=compendium.h5 model.n_latent=32 trainer.max_epochs=5
train model=cica name=ica data.path=compendium.h5 model.n_components=60
evaluate run=checkpoints/ica
encode human-v1 human.csv -o latent.tsv
benchmark expression=study.csv labels=labels.tsv representations=[gene] n_repeats=1 n_permutations=0
interpret checkpoints/ica/encoder --genesets simulated-studies/programs.gmt -o interpretation
compare human.csv --labels labels.tsv -o comparison
fit study.csv --labels labels.tsv -o predictor
predict predictor study.csv -o predictions.tsv
survival study.csv --clinical labels.tsv --time time --event event --splits 1 -o survival
survival-simulation --subjects {{1}} --total-genes {N_GENES} --replicates 1 -o simulation
explore study.csv --samples labels.tsv --group label -o exploration
"""


def write_study(n_samples: int) -> None:
    rng, simulation = np.random.default_rng(SEED), Simulation(N_GENES, N_PROGRAMS, SEED)
    y = np.arange(n_samples) % 2
    values = simulation.study(10**6, n_samples, 1.5 * y[:, None] * (np.arange(N_PROGRAMS) < 2))
    samples = pd.Index([f"patient{row}" for row in range(n_samples)], name="sample")
    pd.DataFrame(values, samples, simulation.genes).T.round(4).to_csv("study.csv", index_label="gene")
    human = dr.load_encoder("human-v1").frozen
    profiles = human.reference + rng.normal(0, 0.5, (n_samples, len(human.genes)))
    pd.DataFrame(profiles, samples, human.genes).T.round(4).to_csv("human.csv", index_label="gene")
    outcome = {"label": y, "time": rng.exponential(2 - y), "event": rng.binomial(1, 0.7, n_samples)}
    pd.DataFrame(outcome, samples).to_csv("labels.tsv", sep="\t")


def numpy_r_difference(x: np.ndarray, y: np.ndarray) -> float:
    return np.percentile(np.abs(np.corrcoef(x.T) - np.corrcoef(y.T))[np.triu_indices(x.shape[1], 1)], 95)


def scikit_learn_ica(x: np.ndarray) -> list[FastICA]:
    rows = (x - x.mean(0)) / x.std(0)
    rows -= rows.mean(1, keepdims=True)
    white = np.linalg.eigh(rows @ rows.T)[1][:, -N_PROGRAMS:].T @ rows
    white /= white.std(1, keepdims=True)
    return [FastICA(whiten=False, random_state=seed).fit(white.T) for seed in range(25)]


def scikit_bio(x: np.ndarray, y: np.ndarray) -> Any:
    from skbio.stats import distance

    return distance.permanova(distance.DistanceMatrix(pdist(x)), y, engine="numba")


def best_lasso(x: np.ndarray, y: np.ndarray) -> float:
    glmnet, adelie = logistic.run_peers(x, (np.arange(len(y)), y, list(StratifiedKFold(10).split(x, y))), [1])
    return min(glmnet["seconds"].iloc[0], adelie)


def calls() -> dict[str, tuple[Any, ...]]:
    """Our call, and then the peer's name and a function that gives its seconds."""
    frame, labels = dr.read_expression("study.csv"), pd.read_csv("labels.tsv", sep="\t")
    x, y, outcome = frame.to_numpy(np.float32), labels["label"].to_numpy(), (labels["time"], labels["event"])
    human = dr.read_expression("human.csv")
    noisy = x + np.random.default_rng(0).standard_normal(x.shape, np.float32)

    def clocked(peer: Callable[..., Any], *arguments: Any) -> Callable[[], float]:
        return lambda: timed(lambda: peer(*arguments), 2)[0]

    return {
        "read_expression": (
            lambda: dr.read_expression("study.csv"),
            "pandas",
            clocked(pd.read_csv, "study.csv"),
        ),
        "load_encoder, transform": (lambda: dr.load_encoder("checkpoints/ica/encoder").transform(frame),),
        "compare_groups": (lambda: dr.compare_groups(human, labels=labels),),
        "WeightedRidgeClassifier": (lambda: dr.WeightedRidgeClassifier().fit(x, y),),
        "load_predictor, predict": (lambda: dr.load_predictor("predictor").predict(frame),),
        "r_difference_95": (
            lambda: dr.r_difference_95(x, noisy),
            "NumPy",
            clocked(numpy_r_difference, x, noisy),
        ),
        "ConsensusICA": (
            lambda: dr.ConsensusICA(N_PROGRAMS, random_state=0).fit(x),
            "scikit-learn",
            clocked(scikit_learn_ica, x),
        ),
        "LogisticPathCV": (lambda: dr.LogisticPathCV().fit(x, y), "glmnet, adelie", lambda: best_lasso(x, y)),
        "LOL": (lambda: dr.LOL(10).fit_transform(x, y),),
        "LowRankCCA": (lambda: dr.LowRankCCA().fit_transform(x, y),),
        "cox_wald": (
            lambda: dr.cox_wald(x, *outcome),
            "coxph.fit",
            lambda: analysis.run_r(analysis.COXPH, np.column_stack([*outcome, x]))[0],
        ),
        "SupervisedPCA": (lambda: dr.SupervisedPCA().fit_transform(x, outcome),),
        "SupervisedNeuralPCA": (lambda: dr.SupervisedNeuralPCA().fit_transform(x, outcome),),
        "permanova": (lambda: dr.permanova(x, y), "scikit-bio", clocked(scikit_bio, x, y)),
    }


def peak_gb(call: Callable[[], Any]) -> float:
    """Of this whole process while the call runs."""
    worker, peak = threading.Thread(target=call), 0
    worker.start()
    while not peak or worker.is_alive():
        memory = psutil.Process().memory_info()
        peak = max(peak, memory.rss - memory.shared)
        worker.join(0.005)
    return peak / 1e9


def commands(size: str) -> dict[str, Usage]:
    """Run them all in a new folder, and stay there."""
    shutil.rmtree(folder := WORK / f"interfaces-{size}", ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    write_study(SIZES[size][1])
    lines = map(str.split, COMMANDS.format(*SIZES[size]).splitlines())
    return {
        " ".join(["dr-models", *words[: 1 + (words[0] == "train")]]): run_process(DR_MODELS, *words)
        for words in lines
    }


def everything() -> None:
    rows: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # as after an install
        for name, usage in commands("small").items():
            rows[name] = {"small, first: s": usage.seconds}
        time_both_sizes(rows)
        demo = run_process(DR_MODELS, "demo")
    rows["dr-models demo"] = {"small: s": demo.seconds, "small: GB": demo.private_gb}
    title = f"{N_GENES:,} genes; samples of the compendium and of the study: {SIZES}"
    print_table(title, [{"what": name, **row} for name, row in rows.items()])


def time_both_sizes(rows: dict[str, dict[str, Any]]) -> None:
    for size in SIZES:
        for name, usage in commands(size).items():
            rows[name] |= {f"{size}: s": usage.seconds, f"{size}: GB": usage.private_gb}
        for name, (ours, *peer) in calls().items():
            row = rows.setdefault(name, {})
            gigabytes = peak_gb(ours)  # and the warm-up
            row |= {f"{size}: s": timed(ours, 2)[0], f"{size}: GB": gigabytes}
            with suppress(ImportError, OSError, subprocess.CalledProcessError):
                if peer:
                    row |= {"peer": peer[0], f"{size}: ratio": peer[1]() / row[f"{size}: s"]}


def growth() -> None:
    """One benchmark repeat and one survival split at two sizes, on one thread and without the imports."""
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        for n_samples in (50, 500, 5000):  # the first is the warm-up
            write_study(n_samples)
            frame, labels = dr.read_expression("study.csv"), pd.read_csv("labels.tsv", sep="\t")
            settings = {"representations": ["gene"], "n_repeats": 1, "n_permutations": 0, "n_jobs": 1}
            outcome = as_outcome((labels["time"], labels["event"]), n_samples)
            split = frame.to_numpy(), outcome, draw_splits(outcome.event, 1, 0), SurvivalSettings(jobs=1)
            jobs = {
                "benchmark: s": partial(dr.run_benchmark, frame, labels=labels, **settings),
                "survival: s": partial(validate, *split),
            }
            rows.append({"samples": n_samples} | {name: timed(job)[0] for name, job in jobs.items()})
    print_table(f"Growth on {N_GENES:,} genes", rows[1:])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts(everything, growth)
