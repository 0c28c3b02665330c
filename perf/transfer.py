"""Encoders on studies that they have never seen: the figures of docs/transfer.md and docs/methods.md.

Each half of the studies is scored by encoders that were trained without it.
"""

import itertools
import logging
import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from halves import HALVES, intensity_studies
from measure import SHARED, WORK, print_table, run_parts
from scipy import stats

from dr_models import load_encoder, load_study, prepare_compendium, run_benchmark, train_encoder
from dr_models.analysis.compare.design import Design
from dr_models.analysis.compare.statistics import run_tests
from dr_models.analysis.interpret.genesets import read_gmt
from dr_models.encoder.frozen import FrozenEncoder

DATA, STUDIES = SHARED / "data", intensity_studies()
COMMON = DATA / "studies" / "common_genes.txt"


@cache
def study(name: str):
    return load_study(STUDIES[name])


def trained(name: str, half: str, genes: dict[str, object], **settings: object) -> FrozenEncoder:
    os.chdir(WORK)
    if not (compendium := WORK / f"transfer-{'-'.join(genes)}.h5").exists():
        prepare_compendium(list(STUDIES.values()), compendium, **genes)
    if not (folder := Path("checkpoints", f"{name}-without-{half}", "encoder")).exists():
        train_encoder(compendium, name=folder.parent.name, exclude_studies=HALVES[half], **settings)
    return load_encoder(folder.absolute()).frozen


def programs(half: str) -> FrozenEncoder:
    return trained("programs", half, {"min_share": 0.5}, recipe="transfer")


def autoencoder(half: str, n_latent: int | None) -> FrozenEncoder:
    return trained(f"ae-{n_latent}", half, {"genes": COMMON}, n_latent=n_latent)


def with_interval(values: object, statistic: Callable[..., object] = np.mean) -> str:
    """And its 95% bootstrap interval."""
    values = np.asarray(values)
    drawn = statistic(np.random.default_rng(0).choice(values, (10_000, len(values))), axis=1)
    return "{:.3f} ({:.3f} to {:.3f})".format(statistic(values), *np.quantile(drawn, [0.025, 0.975]))


def groups(half: str) -> Iterator[tuple[str, dict[str, pd.Series]]]:
    """Each two-class phenotype of this half, with the labels of two or more independent cohorts."""
    tables = [pd.read_csv(DATA / "cohorts" / "group_labels.tsv", sep="\t", dtype=str)]
    pairs = pd.read_csv(DATA / "studies" / "index.tsv", sep="\t").dropna(subset="pair_id")
    for name, pair in pairs.loc[~pairs["pair_id"].isin(tables[0]["pair_id"]), ["id", "pair_id"]].to_numpy():
        labels = study(name).annotations["label"].rename_axis("sample").reset_index()
        tables.append(labels[labels["label"] != ""].assign(id=name, pair_id=pair))
    table = pd.concat(tables)
    for phenotype, rows in table[table["id"].isin(HALVES[half])].groupby("pair_id"):
        if rows["id"].nunique() > 1 and rows["label"].nunique() == 2:
            yield phenotype, {name: own.set_index("sample")["label"] for name, own in rows.groupby("id")}


def hallmark_means(log2: pd.DataFrame) -> pd.DataFrame:
    sets = read_gmt(DATA / "genesets" / "h.all.v7.1.symbols.gmt")
    z = (log2 - log2.mean()) / log2.std()
    return pd.DataFrame({name: z.loc[:, z.columns.isin(genes)].mean(axis=1) for name, genes in sets.items()})


def agreement(cohorts: dict[str, pd.Series], features: Callable[[pd.DataFrame], pd.DataFrame]) -> float:
    """The correlation of the features' t statistics, as a mean over pairs of cohorts."""
    found = []
    for name, labels in cohorts.items():
        values = features(study(name).expression.loc[labels.index])
        values = values.loc[:, values.std() > 0]
        first, second = (values[labels == label].to_numpy() for label in sorted(labels.unique()))
        found.append(pd.Series(stats.ttest_ind(first, second).statistic, values.columns))
    return float(np.mean([one.corr(other) for one, other in itertools.combinations(found, 2)]))


def encoding(encoder: FrozenEncoder) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda log2: pd.DataFrame(encoder.encode(log2), log2.index)


def recurrence() -> None:
    """Do a phenotype's effects agree between independent cohorts?"""
    rows, summary = [], []
    for half in HALVES:
        kinds = {"programs": encoding(programs(half)), "genes": lambda log2: log2, "Hallmark": hallmark_means}
        for phenotype, cohorts in groups(half):
            found = {kind: agreement(cohorts, features) for kind, features in kinds.items()}
            rows.append({"half": half, "phenotype": phenotype, "cohorts": len(cohorts), **found})
    print_table("Correlation of t statistics between cohorts", rows)
    for half, table in pd.DataFrame(rows).groupby("half"):
        gains = {f"over {kind}": with_interval(table["programs"] - table[kind]) for kind in list(kinds)[1:]}
        summary.append({"half": half, "phenotypes": len(table), **table[list(kinds)].mean(), **gains})
    print_table("Means over phenotypes", summary)


def shuffled_labels(layout: str, patients: pd.Series, rng: np.random.Generator) -> np.ndarray:
    codes = pd.factorize(patients)[0]
    if layout == "within patients":
        return pd.Series(rng.random(len(codes))).groupby(codes).rank().to_numpy() % 2
    shares = {"two equal groups": [0.5], "one group of a fifth": [0.2], "three groups": [1 / 3, 2 / 3]}[
        layout
    ]
    return np.digitize(rng.permutation(codes.max() + 1) / (codes.max() + 1), shares)[codes]


def shuffles(n_runs: int = 100) -> None:
    """How often does `compare` find something where the groups are drawn by lot?"""
    rng, rows = np.random.default_rng(0), []
    for half, names in HALVES.items():
        encoder = programs(half)
        for name in names:
            latents, patients = encoding(encoder)(study(name).expression), study(name).patients
            n_repeated = patients[patients.duplicated()].nunique()
            layouts = ["two equal groups", "one group of a fifth", "three groups"] * (
                patients.nunique() >= 10
            )
            for layout in layouts + ["within patients"] * (n_repeated >= 3):
                found = []
                for _ in range(n_runs):
                    labels = shuffled_labels(layout, patients, rng)
                    if layout == "within patients":  # and which group a lone sample is in
                        labels = (labels + rng.integers(2, size=len(labels))[pd.factorize(patients)[0]]) % 2
                    labels = pd.Series(labels.astype(str), latents.index)
                    design = Design("label", labels, sorted(set(labels)), latents[[]], [], [])
                    found.append(run_tests(latents, design, patients).latents["fdr"].min() <= 0.05)
                rows.append({"layout": layout, "repeated": n_repeated >= 3, "share": np.mean(found)})
    table = [
        {"groups": layout, "repeated samples": repeated, "studies": len(shares)}
        | {"runs with a finding": with_interval(shares), "worst study": shares.max()}
        for (layout, repeated), shares in pd.DataFrame(rows).groupby(["layout", "repeated"])["share"]
    ]
    print_table(f"{n_runs} shuffles a study, at FDR 0.05", table)


def missing_genes() -> None:
    """The median latent's root mean square change when 30% of a study's genes are left out."""
    rng, rows = np.random.default_rng(0), []
    for half, names in HALVES.items():
        frames = [log2[:40] for name in names if (log2 := study(name).expression).shape[1] > 10_000]
        for kind, encoder in {"programs": programs(half), "ae": autoencoder(half, None)}.items():
            whole = [encoder.encode(log2) for log2 in frames]
            holed = [encoder.encode(log2.loc[:, rng.random(log2.shape[1]) >= 0.3]) for log2 in frames]
            pooled = np.concatenate(whole).std(0)
            errors = [
                (np.sqrt(np.mean((b - a) ** 2, 0)) / [pooled, a.std(0)], (b - a).std(0) / a.std(0))
                for a, b in zip(whole, holed, strict=True)
            ]
            medians = np.median([np.vstack(each) for each in errors], axis=2).T
            units = (
                "SD over studies",
                "SD within the study",
                "the same, less the shift that all samples share",
            )
            row = {"half": half, "encoder": kind, "latents": len(pooled), "studies": len(frames)}
            rows.append(
                row | {unit: with_interval(v, np.median) for unit, v in zip(units, medians, strict=True)}
            )
    print_table("Median over studies", rows)


def reconstruction() -> None:
    """The default `ae` at 64 latents, against the PCA of its training samples."""
    rows = []
    for half, names in HALVES.items():
        encoders = autoencoder(half, 64), trained("pca", half, {"genes": COMMON}, model="pca", n_latent=64)
        ratios = np.array(
            [np.divide(*(mse(each, study(name).expression) for each in encoders)) for name in names]
        )
        row = {"half": half, "studies": len(ratios), "median": with_interval(ratios, np.median)}
        rows.append(row | {"worst": ratios.max(), "worse than PCA": int((ratios > 1).sum())})
    print_table("MSE on unseen studies, as a share of PCA's", rows)


def mse(encoder: FrozenEncoder, log2: pd.DataFrame) -> float:
    return float(
        np.nanmean(((encoder.decode(encoder.encode(log2)) - encoder.align(log2)) / encoder.scale) ** 2)
    )


def prediction() -> None:
    """The encoders' latents against all genes, under the default classifier."""
    few = {"representations": ["gene"], "penalties": ["weighted_ridge"], "n_permutations": 0, "n_jobs": 1}
    indexes = {
        DATA / "studies" / "index.tsv": {},
        DATA / "cohorts" / "index.tsv": {"pairs": False},
        DATA / "cohorts" / "groups.tsv": {"schemes": []},
    }
    tables = []
    for (half, names), (index, scope) in itertools.product(HALVES.items(), indexes.items()):
        listed = pd.read_csv(index, sep="\t").dropna(subset="class_counts")["id"]
        encoders = {"programs": programs(half), "ae": autoencoder(half, None)}
        folders, only = [each.folder for each in encoders.values()], sorted(set(listed) & set(names))
        scores = run_benchmark(index, folders, only=only, n_repeats=3, leave_one_out=False, **few, **scope)
        tables.append(scores.replace({each.name: kind for kind, each in encoders.items()}).assign(half=half))
    scores = pd.concat(tables)
    # A group's pairs are one observation, and a pair that both indexes have counts once.
    scores["unit"] = scores["study"].mask(scores["scheme"] == "pair", scores["pair_id"])
    means = scores.pivot_table("mcc", ["scheme", "half", "unit"], "representation")
    means = means[["gene", "programs", "ae"]].dropna()
    rows = []
    for scheme, both in means.groupby("scheme"):
        for half, table in {"confirm": both.xs("confirm", level="half"), "both": both}.items():
            gains = {kind: with_interval(table[kind] - table["gene"]) for kind in ("programs", "ae")}
            rows.append(
                {"scheme": scheme, "half": half, "n": len(table), "genes": table["gene"].mean(), **gains}
            )
    print_table("MCC of the genes, and each encoder's less that", rows)


if __name__ == "__main__":
    logging.getLogger("dr_models").setLevel(logging.ERROR)
    run_parts(reconstruction, recurrence, shuffles, missing_genes, prediction)
