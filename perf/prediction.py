"""The weighted ridge on the shared studies: beside the paper's classifier and its peers, and its speed."""

import json
import logging
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from halves import HALVES
from measure import DR_MODELS, ROOT, SHARED, WORK, print_table, run_parts, run_process
from peers.classifiers import linear_svm, random_forest, shrunken_centroids

from dr_models import load_study, run_benchmark
from dr_models.analysis.predict.threshold import shift_by_prevalence, shift_by_reference
from dr_models.analysis.predict.tissues import other_tissue, training_ranges
from dr_models.benchmark.index import read_index
from dr_models.benchmark.representations import Representation, make_predictors
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.data.genes import align_genes
from dr_models.data.options import StudyOptions
from dr_models.numerics.linear import by_class, probabilities
from dr_models.phenotype.folds import outer_splits, stratified_splits
from dr_models.phenotype.harmonise import harmonise
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.metrics import score
from dr_models.phenotype.penalties import L1_RATIOS, WEIGHTED_RIDGE
from dr_models.phenotype.ridge import fit_weighted_ridge
from dr_models.phenotype.studies import LabelledStudy, read_labelled

DATA, HOME = SHARED / "data", WORK / "prediction"
GROUPS = DATA / "cohorts" / "groups.tsv"
MANY_CLASSES = {  # studies of `cohorts`, and the column of each that has three or more classes
    **dict.fromkeys(["Johann2016", "deBont2008", "GSE19443"], "label"),
    **dict.fromkeys(["GSE107991", "GSE19439", "GSE62525", "GSE41055", "GSE84076"], "label_tb_3class"),
}
TISSUES = {  # model-labelled, from the studies' descriptions
    "brain": "Freije2004 Phillips2006 Nutt2003 Grzmil2011 Vital2010 Kwon2015 Joo2013 Ducray2010 "
    "GSE1297 GSE7621",
    "colon": "GSE24549 GSE24550 TCGA-COADREAD GSE27544 GSE4045 GSE4183 GSE11237 GSE16125 CPTAC-COAD",
    "blood": "Borovecki2005 GSE107991 GSE19439 GSE112104 GSE41055 GSE84076 GSE107104 GSE34608 "
    "GSE42825 GSE56153",
    "lung": "GSE135222 Gordon2002 TCGA-LUSC TCGA-LUAD-normal",
    "ovary": "GSE12470 GSE38666 GSE19829 E-MTAB-386",
    "breast": "TCGA-BRCA GSE3143 BrighTNess GTEx-breast",
    "prostate": "GDS2545 GSE6956 GSE3325 TCGA-PRAD-normal",
    "liver": "TCGA-CHOL GSE6222 TCGA-LIHC-normal",
    "kidney": "GSE781 TCGA-KICH GTEx-kidney",
    "bladder": "GSE3167 GSE37317 GTEx-bladder",
    "synovium": "GSE55235 GSE55457",
    "heart": "GSE1145 GSE3585",
}


def is_picked(names: str) -> bool:
    return {name.partition(":")[0] for name in names.replace("+", " ").split()} <= set(HALVES["pick"])


def benchmarked(penalties: list[str], cache: Path | None) -> pd.DataFrame:
    common = {"representations": ["gene"], "n_repeats": 3, "n_permutations": 0, "cohort": "none", "n_jobs": 1}
    common |= {"penalties": penalties, "cache": cache}
    runs = [
        ("cohorts", run_benchmark(DATA / "cohorts" / "index.tsv", pairs=False, **common)),
        ("cohorts", run_benchmark(GROUPS, schemes=[], **common)),
        ("studies", run_benchmark(DATA / "studies" / "index.tsv", **common)),
    ]
    return pd.concat(table.assign(folder=folder) for folder, table in runs)


def against_selected() -> None:
    """Through the benchmark. A study, or a group with all its directions, counts once."""
    scores = pd.concat([benchmarked(list(L1_RATIOS), HOME / "cache"), benchmarked([WEIGHTED_RIDGE], None)])
    scores.to_csv(HOME / "against_selected.tsv", sep="\t", index=False)
    scores["unit"] = scores["study"].where(scores["trained_on"] == "", scores["pair_id"])
    scores["picked"] = (scores["study"] + " " + scores["trained_on"]).map(is_picked)
    metrics, rows = ["mcc", "auroc", "one_minus_brier"], []
    for (folder, scheme), part in scores.groupby(["folder", "scheme"]):
        table = part.pivot_table(metrics, "unit", "penalty").swaplevel(axis=1)
        gains = (table["weighted_ridge"] - table["selected"]).dropna()
        confirming = gains[~part.groupby("unit")["picked"].all()[gains.index]]
        rows.append(
            {
                "folder": folder,
                "scheme": scheme,
                "n": len(gains),
                "MCC": table["weighted_ridge", "mcc"][gains.index].mean(),
            }
            | gains[metrics].mean().add_prefix("gain in ").to_dict()
            | {"SE of MCC": gains["mcc"].sem(), "n confirming": len(confirming)}
            | confirming[metrics].mean().add_prefix("their ").to_dict()
        )
    print_table("The weighted ridge less `selected`, on studies of two classes", rows)


def weighted_ridge(x: np.ndarray, labels: Labels, new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return by_class(fit_weighted_ridge(x, np.arange(len(x)), labels, rng).probability(new))


PEERS = (linear_svm, random_forest, shrunken_centroids)
Splits = list[tuple[np.ndarray, np.ndarray]]


def scored(y: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Any scores as probabilities that keep their order and their winner."""
    scores = scores - scores.mean(1, keepdims=True)
    probability = probabilities(scores / (np.abs(scores).max() or 1))
    return score(y, probability[:, 1] if scores.shape[1] == 2 else probability)


def on_folds(name: str, x: np.ndarray, labels: Labels, splits: Splits) -> dict[str, dict[str, float]]:
    """Each method's scores. Those of the peers are slow, and so are kept under this `name`."""

    def run(method) -> dict[str, float]:
        rng = np.random.default_rng(0)
        scores = [method(x[train], labels.take(train), x[test], rng) for train, test in splits]
        return scored(np.concatenate([labels.y[test] for _, test in splits]), np.vstack(scores))

    return {"weighted_ridge": run(weighted_ridge)} | {
        each.__name__: remembered(f"{name} {each.__name__}", partial(run, each)) for each in PEERS
    }


def on_study(study: LabelledStudy, scheme: str) -> tuple[np.ndarray, Labels, Splits]:
    x = harmonise(study.expression.to_numpy(), "sample")
    splits = outer_splits(scheme, study.y, study.patients, np.random.default_rng(0))
    return x, Labels(study.y, study.patients), splits


def pairs() -> Iterator[tuple[LabelledStudy, LabelledStudy, np.ndarray, np.ndarray]]:
    """In the groups of two classes: each study and the next, with their values on their shared genes."""
    groups = defaultdict(list)
    for study in read_index(GROUPS).studies:
        groups[study.pair_id].append(study)
    for group in (group for group in groups.values() if len(group[0].classes) == 2):
        for pair in pairwise([*group, group[0]]):
            frames = [study.expression for study in pair]
            made = make_predictors(Representation("gene", "gene"), frames, BenchmarkSettings(), "sample")
            yield *pair, *map(np.ascontiguousarray, made.values)


def remembered(name: str, compute) -> dict:
    if not (path := HOME / "peers" / f"{name}.json").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def print_peers(title: str, results: list[tuple[str, str, dict]]) -> None:
    """`results` hold a scheme, a study or group, and each method's scores."""
    table = pd.DataFrame(
        {"scheme": scheme, "unit": unit, "method": method} | scores
        for scheme, unit, found in results
        for method, scores in found.items()
    )
    rows = []
    for scheme, part in table.groupby("scheme", sort=False):
        mcc, auroc = (part.pivot_table(metric, "unit", "method", sort=False) for metric in ("mcc", "auroc"))
        rows += [
            {
                "scheme": scheme,
                "n": len(mcc),
                "method": method,
                "MCC": mcc[method].mean(),
                "AUROC": auroc[method].mean(),
            }
            | {"SE of the MCC's difference from ours": (mcc[method] - mcc["weighted_ridge"]).sem()}
            for method in mcc
        ]
    print_table(title, rows)


def peers() -> None:
    results = []
    for train, test, x, new in pairs():
        labels = Labels(np.append(train.y, test.y), np.append(train.patients, test.patients))
        splits = [(np.arange(len(x)), len(x) + np.arange(len(new)))]
        name = f"{train.id} {test.id}".replace(":", " ")
        results.append(("pair", train.pair_id, on_folds(name, np.vstack([x, new]), labels, splits)))
    small = [study for study in read_index(DATA / "cohorts" / "index.tsv").studies if len(study.y) <= 60]
    for scheme, study in product(("train90", "train20"), (each for each in small if len(each.classes) == 2)):
        results.append((scheme, study.id, on_folds(f"{study.id} {scheme}", *on_study(study, scheme))))
    print_peers("Two classes, on the same folds", results)


def glmnet(x: np.ndarray, labels: Labels, splits: Splits) -> dict[str, float]:
    x.tofile(HOME / "x.bin")
    folds = np.zeros((len(x), len(splits)), int)
    for column, (train, _) in enumerate(splits):
        inner = stratified_splits(labels.y[train], labels.patients[train], 5, np.random.default_rng(0))
        for number, (_, held_out) in enumerate(inner, 1):
            folds[train[held_out], column] = number
    rows = pd.concat([pd.Series(labels.y, name="y"), pd.DataFrame(folds)], axis=1)
    rows.to_csv(HOME / "rows.csv", index=False)
    subprocess.run(["Rscript", ROOT / "perf" / "peers" / "glmnet_multinomial.R", HOME], check=True)
    return scored(labels.y, np.loadtxt(HOME / "found.txt"))


def many_classes() -> None:
    """glmnet cannot tune on the one or two samples of a class that 20% training would leave it."""
    results = []
    for name, column in MANY_CLASSES.items():
        study = read_labelled(DATA / "cohorts" / f"{name}.h5", StudyOptions(label=column))
        problem = on_study(study, "train90")
        found = on_folds(f"{name} classes", *problem)
        found["glmnet"] = remembered(f"{name} classes glmnet", partial(glmnet, *problem))
        results.append(("train90", name, found))
    print_peers("Three or more classes, on the same folds", results)


def new_cohort() -> None:
    """A reference has three samples of each class, drawn 20 times, and is left out of the score."""
    rows, rng = [], np.random.default_rng(0)
    for train, test, x, new in pairs():
        y, model = test.y, fit_weighted_ridge(x, np.arange(len(x)), Labels(train.y, train.patients), rng)
        scores, everyone = model.scores(new), np.arange(len(y))
        shifts = [("the training study", 0, everyone)]
        shifts += [
            (
                "the true prevalence",
                shift_by_prevalence(scores, {test.classes[1]: y.mean()}, test.classes),
                everyone,
            )
        ]
        for _ in range(20):
            known = np.concatenate([rng.choice(everyone[y == label], 3, replace=False) for label in (0, 1)])
            shifts += [
                (
                    "a reference",
                    shift_by_reference(scores[known], y[known], test.classes),
                    np.delete(everyone, known),
                )
            ]
        for name, shift, used in shifts:
            rows.append(
                {"threshold from": name, "group": train.pair_id}
                | score(y[used], probabilities(scores + shift)[used])
            )
    means = pd.DataFrame(rows).groupby(["threshold from", "group"]).mean().groupby(level=0).mean()
    print_table("Across cohorts; the mean over groups", means.reset_index().to_dict("records"))


def tissues() -> None:
    """Each study against all others of its tissue, and against ten of other tissues."""
    tissue_of = {name: tissue for tissue, names in TISSUES.items() for name in names.split()}
    studies = {name: load_study(next(DATA.glob(f"*/{name}.h5"))) for name in tissue_of}
    rows, rng = [], np.random.default_rng(0)
    for name, study in studies.items():
        genes = study.expression.columns.tolist()
        ranges = training_ranges(study.expression.to_numpy(), genes, study.annotations["label"].to_numpy())
        same = [other for other in studies if other != name and tissue_of[other] == tissue_of[name]]
        different = [other for other in studies if tissue_of[other] != tissue_of[name]]
        for other in [*same, *rng.choice(different, 10, replace=False)]:
            share = np.mean(
                other_tissue(align_genes(studies[other].expression[:40], genes), genes, ranges) != ""
            )
            is_same, picked = tissue_of[name] == tissue_of[other], is_picked(f"{name} {other}")
            rows.append(
                {"same tissue": is_same, "picked on": picked, "refused": share > 0.5, "marked": share}
            )
    table = pd.DataFrame(rows).groupby(["same tissue", "picked on"])
    table = table.agg(pairs=("refused", "size"), refused=("refused", "sum"), marked=("marked", "mean"))
    print_table("The tissue guard on ordered pairs of studies", table.reset_index().to_dict("records"))


def simulated(n_samples: int, suffix: str) -> str:
    """20,000 genes, of which 100 differ between two classes."""
    path, rng = HOME / f"simulated-{n_samples}{suffix}", np.random.default_rng(0)
    if not path.exists():
        samples, genes = [f"s{row}" for row in range(n_samples)], [f"GENE{gene}" for gene in range(20_000)]
        y = np.arange(n_samples) % 2
        x = rng.standard_normal((n_samples, len(genes)), np.float32) / 2 + rng.normal(
            7, 2, len(genes)
        ).astype("f4")
        x[:, :100] += 0.3 * y[:, None]
        labels = pd.DataFrame({"sample": samples, "label": np.take(["a", "b"], y)})
        labels.to_csv(path.with_suffix(".samples.tsv"), sep="\t", index=False)
        if suffix == ".tsv":
            pd.DataFrame(x.T, genes, samples).round(3).to_csv(path, sep="\t", index_label="gene")
        else:
            with h5py.File(path, "w") as file:
                file["expression"], file["genes"], file["samples"] = x, genes, samples
    return str(path)


def speed() -> None:
    output = ("-o", HOME / "predictor", "--overwrite")
    commands = {
        "import pandas, sklearn": (5, sys.executable, "-c", "import pandas, sklearn"),
        "fit, 50 x 20,000 from TSV": (5, DR_MODELS, "fit", simulated(50, ".tsv"), *output),
        "fit, 5,000 x 20,000 from HDF5": (1, DR_MODELS, "fit", simulated(5000, ".h5"), *output),
    }
    best = {
        name: min((run_process(*command) for _ in range(times)), key=lambda usage: usage.seconds)
        for name, (times, *command) in commands.items()
    }
    unit = best["import pandas, sklearn"].seconds
    rows = [
        {"": name, "s": u.seconds, "times the import": u.seconds / unit, "GB": u.private_gb}
        for name, u in best.items()
    ]
    print_table("A default fit on simulated studies, with its report", rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    HOME.mkdir(parents=True, exist_ok=True)
    run_parts(against_selected, peers, many_classes, new_cohort, tissues, speed)
