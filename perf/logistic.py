"""The benchmark's solver beside R's cv.glmnet and adelie, in CPU seconds on one thread each.

The protocol is 4,000 fits with 10 inner folds, half on permuted labels. Every tool is timed on the same
two of them, one of each kind; glmnet's slow ridge on genes is timed on the first alone and counted twice.
"whole" follows glmnet's paths to their ends. The other figures are for what the benchmark runs: a longer
ridge path, and paths left once the held-out deviance has clearly turned up.

adelie needs an environment of its own:
    python -m venv .venv-adelie && .venv-adelie/bin/pip install -r perf/peers/adelie.txt
"""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from measure import ROOT, SHARED, WORK, print_table, run_parts
from threadpoolctl import threadpool_limits

from dr_models.benchmark.index import read_index
from dr_models.data.genes import align_genes
from dr_models.data.readers import read_expression
from dr_models.numerics.logistic.design import Split, by_feature, make_design
from dr_models.numerics.logistic.tuning import cross_validate, lambda_sequence
from dr_models.numerics.projections import spanning_axes
from dr_models.phenotype.classifiers import INNER_FOLDS, L1_RATIOS, RIDGE_RATIO, hopeless_rise, tune
from dr_models.phenotype.folds import outer_splits, permute_labels, stratified_splits
from dr_models.phenotype.studies import LabelledStudy

STUDIES = SHARED / "data" / "studies"
SIZES = ("TCGA-CHOL", "TCGA-BRCA", "TCGA-HNSC")  # 40, 133 and 372 labelled samples
LATENT_SIZES = ((64, 1024), (256,), (64, 1024))
OTHERS = (
    "TCGA-SKCM",
    "TCGA-COADREAD",
    "TCGA-BRCA-normal",
    "Chowdary2006",
    "GTEx-breast",
    "TCGA-KICH",
    "GTEx-uterus",
)
ADELIE = ROOT / ".venv-adelie" / "bin" / "python"
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Fit = tuple[np.ndarray, np.ndarray, list[Split]]  # training rows, their labels, the inner folds


def load(names: Sequence[str]) -> list[LabelledStudy]:
    return sorted(read_index(STUDIES / "index.tsv", names).studies, key=lambda study: len(study.y))


def two_fits(study: LabelledStudy, scheme: str = "train90", seed: int = 0) -> Iterator[Fit]:
    rng = np.random.default_rng(seed)
    for y in (study.y, permute_labels(study.y, study.patients, rng)):
        rows = outer_splits(scheme, y, study.patients, rng)[0][0]
        splits = stratified_splits(y[rows], study.patients[rows], INNER_FOLDS, rng)
        yield rows, y[rows], [split for split in splits if len(set(y[rows][split[0]])) == 2]


def our_seconds(features: np.ndarray, fit: Fit, penalties: Sequence[str], whole: bool) -> float:
    seconds = []
    for _ in range(2):  # the first may have to load the compiled kernels
        start = time.process_time()
        design = make_design(features, *fit)
        for penalty in penalties:
            tune(design, penalty, as_published=whole)
        seconds.append(time.process_time() - start)
    return min(seconds)


def run_peers(x: np.ndarray, fit: Fit, l1_ratios: Sequence[float]) -> tuple[pd.DataFrame, float]:
    """glmnet's seconds and objectives by l1_ratio, and adelie's seconds for the lasso."""
    rows, y, splits = fit
    folder, folds = WORK / "logistic", np.zeros(len(rows), int)
    folder.mkdir(exist_ok=True)
    for number, (_, held_out) in enumerate(splits, 1):
        folds[held_out] = number
    x[rows].astype(np.float64).tofile(folder / "x.bin")
    pd.DataFrame({"y": y, "fold": folds}).to_csv(folder / "rows.csv", index=False)
    peers = ROOT / "perf" / "peers"
    command = ["Rscript", peers / "glmnet_cv.R", folder, *map(str, l1_ratios)]
    subprocess.run(command, env=ONE_THREAD, check=True, capture_output=True)
    adelie = subprocess.check_output([ADELIE, peers / "adelie_cv.py", folder], env=ONE_THREAD)
    return pd.read_csv(folder / "glmnet.csv"), float(adelie.split()[-1])


def objective_excess(x: np.ndarray, fit: Fit, glmnet: pd.DataFrame) -> float:
    """The most by which our objective exceeds glmnet's at any lambda, both at their default tolerance."""
    design, x, worst = make_design(by_feature(x), *fit), x[fit[0]].astype(np.float64), -np.inf
    spread = x.std(0)
    for l1_ratio, theirs in glmnet.groupby("l1_ratio")["objective"]:
        curve = cross_validate(design, l1_ratio, lambda_sequence(design, l1_ratio))
        for index in range(
            1, min(len(theirs), len(curve.lambdas))
        ):  # glmnet's first ridge row is no solution
            model = curve.model(index)
            beta, eta = model.coef * spread, x @ model.coef + model.intercept
            penalty = l1_ratio * np.abs(beta).sum() + (1 - l1_ratio) * beta @ beta / 2
            ours = np.mean(np.logaddexp(0, eta) - design.y * eta) + curve.lambdas[index] * penalty
            worst = max(worst, ours - theirs.iloc[index])
    return worst


def compare(study: LabelledStudy, x: np.ndarray) -> dict[str, Any]:
    total: dict[Any, float] = Counter()
    by_ratio: dict[float, float] = {}
    features, excess = by_feature(x), -np.inf
    for fit in two_fits(study):
        glmnet, adelie = run_peers(x, fit, [1, 0.5] if by_ratio and x.shape[1] > 5000 else [1, 0.5, 0])
        by_ratio |= glmnet.groupby("l1_ratio")["seconds"].first().to_dict()
        total["glmnet"] += sum(by_ratio.values())
        total["glmnet lasso"] += by_ratio[1]
        total["adelie"] += adelie
        for whole in (False, True):
            total["three", whole] += our_seconds(features, fit, list(L1_RATIOS), whole)
            total["lasso", whole] += our_seconds(features, fit, ["lasso"], whole)
        excess = max(excess, objective_excess(x, fit, glmnet))
    best_lasso = min(total["glmnet lasso"], total["adelie"])
    return {
        "study": study.id,
        "samples x predictors": f"{len(x)} x {x.shape[1]}",
        "3 penalties: glmnet s": total["glmnet"] / 2,
        "3: ours s": total["three", False] / 2,
        "3: ratio": total["glmnet"] / total["three", False],
        "3: ratio, whole": total["glmnet"] / total["three", True],
        "lasso: glmnet s": total["glmnet lasso"] / 2,
        "lasso: adelie s": total["adelie"] / 2,
        "lasso: ours s": total["lasso", False] / 2,
        "lasso: ratio": best_lasso / total["lasso", False],
        "lasso: ratio, whole": best_lasso / total["lasso", True],
        "objective above glmnet's, at most": excess,
    }


def genes() -> None:
    rows = [compare(study, study.expression.to_numpy()) for study in load(SIZES)]
    print_table("Genes: seconds for one cross-validated fit, the mean of two", rows)


def latents() -> None:
    """The latents are principal components of other studies."""
    common = (STUDIES / "common_genes.txt").read_text().split()
    others = np.vstack([align_genes(read_expression(STUDIES / f"{name}.h5"), common) for name in OTHERS])
    axes = spanning_axes(others - others.mean(0), 1024)
    rows = [
        compare(study, align_genes(study.expression, common) @ axes[:size].T)
        for study, sizes in zip(load(SIZES), LATENT_SIZES, strict=True)
        for size in sizes
    ]
    print_table("Latents: seconds for one cross-validated fit, the mean of two", rows)


def early_exit() -> None:
    """How often leaving a path early changes the chosen lambda, on every labelled study's genes."""
    rows, studies = [], load(())
    for scheme in ("train90", "train20"):
        missed, followed = [], []
        for study in studies:
            features = by_feature(study.expression.to_numpy())
            for fit in two_fits(study, scheme):
                design = make_design(features, *fit)
                for penalty, l1_ratio in L1_RATIOS.items():
                    lambdas = lambda_sequence(
                        design, l1_ratio, ratio=RIDGE_RATIO if penalty == "ridge" else None
                    )
                    deviance = cross_validate(design, l1_ratio, lambdas).deviance
                    rise = deviance - np.minimum.accumulate(deviance)
                    risen = np.flatnonzero(rise > hopeless_rise(len(design.y)))
                    end = risen[0] + 1 if len(risen) else len(deviance)
                    missed.append(deviance.argmin() >= end)
                    followed.append(end / len(deviance))
        rows.append(
            {
                "scheme": scheme,
                "paths": len(missed),
                "other lambda": sum(missed),
                "share of steps taken": np.mean(followed),
            }
        )
    print_table("Leaving paths early, against following them to the end", rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(genes, latents, early_exit)
