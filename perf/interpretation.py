"""Gene set enrichment beside gseapy, and the names of the shared c-ICA."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import runs
from measure import DR_MODELS, SHARED, WORK, print_table, run_parts, run_process, timed

from dr_models.analysis.interpret.enrichment import depths, enrich
from dr_models.analysis.interpret.genesets import GeneSets, read_gene_sets
from dr_models.analysis.interpret.names import FDR
from dr_models.analysis.interpret.weights import gene_weights
from dr_models.encoder.frozen import FrozenEncoder

HALLMARK = SHARED / "data" / "genesets" / "h.all.v7.1.symbols.gmt"
REACTOME = SHARED / "data" / "genesets" / "ReactomePathways.gmt"
HOME = WORK / "interpretation"
PROGRAMMES = {
    "proliferation": "E2F_TARGETS|G2M_CHECKPOINT",
    "interferon response": "INTERFERON",
    "epithelial-mesenchymal transition": "EPITHELIAL_MESENCHYMAL",
}
N_SHUFFLES, N_FOR_PEER = 100, 3


def trained(name: str, *settings: str) -> Path:
    """An encoder of the shared compendium, trained only once."""
    encoder = WORK / "checkpoints" / f"interpret-{name}" / "encoder"
    if not encoder.exists():
        runs.evaluate(runs.run(encoder.parent.name, runs.real(), *settings))
    return encoder


def gseapy_p(weights: pd.Series, sets: GeneSets, library: dict[str, list[str]]) -> np.ndarray:
    """The same tests for one latent, by gseapy's offline over-representation analysis."""
    import gseapy

    ranked, cuts = weights.sort_values().index.tolist(), depths(len(weights))
    tops = [genes[:depth] for genes in (ranked, ranked[::-1]) for depth in cuts]
    tables = [
        gseapy.enrich(top, library, background=ranked, outdir=None, no_plot=True).results for top in tops
    ]
    least = pd.concat(tables).groupby("Term")["P-value"].min().reindex(sets.names, fill_value=1.0)
    return np.minimum(least.to_numpy() * len(tops), 1)


def discoveries(weights: pd.DataFrame, sets: GeneSets) -> pd.DataFrame:
    return enrich(weights, sets).discoveries(FDR)


def speed() -> None:
    encoder = FrozenEncoder(trained("pca256", "model=pca", "model.n_latent=256"))
    weights, rows = gene_weights(encoder), []
    for path in (HALLMARK, REACTOME):
        sets = read_gene_sets(path, encoder.genes)
        members = np.split(weights.columns.to_numpy()[sets.members.indices], sets.members.indptr[1:-1])
        library = dict(zip(sets.names, map(list, members), strict=True))
        ours, _ = timed(partial(discoveries, weights, sets), repeats=3)
        peer = [
            timed(partial(gseapy_p, row, sets, library)) for _, row in weights[: N_FOR_PEER + 1].iterrows()
        ]
        theirs = np.mean([seconds for seconds, _ in peer[1:]]) * len(weights)  # the first call imports it
        difference = np.log([p for _, p in peer]) - enrich(weights[: len(peer)], sets).log_p
        command = ("interpret", encoder.folder, "--genesets", path, "-o", HOME / "out", "--overwrite")
        rows.append(
            {
                "sets": f"{len(sets.names)} of {path.name}",
                "ours s": ours,
                f"gseapy s (scaled from {N_FOR_PEER} latents)": theirs,
                "ratio": theirs / ours,
                "largest difference in log p": np.abs(difference).max(),
                "whole command s": run_process(DR_MODELS, *command).seconds,
            }
        )
    print_table(f"Enrichment of {len(weights)} latents x {len(encoder.genes)} genes", rows)


def names() -> None:
    encoder = FrozenEncoder(trained("cica", "model=cica"))
    weights, rng, rows = gene_weights(encoder), np.random.default_rng(0), []
    best = enrich(weights, read_gene_sets(HALLMARK, encoder.genes)).best_sets().query("fdr <= @FDR")
    for programme, pattern in PROGRAMMES.items():
        found = best[best["gene_set"].str.contains(pattern)].sort_values("p")
        first = found[["latent", "gene_set", "overlap", "n_top", "fdr"]].to_dict("records") or [{}]
        rows.append({"programme": programme, "components named": len(found), **first[0]})
    print_table("The clearest component of each programme", rows)
    rows = []
    for path in (HALLMARK, REACTOME):
        sets = read_gene_sets(path, encoder.genes)
        orders = [slice(None), *(rng.permutation(len(encoder.genes)) for _ in range(N_SHUFFLES))]
        real, *shuffled = [(enrich(weights.iloc[:, o], sets).best_sets()["fdr"] <= FDR).sum() for o in orders]
        figures = {"named": real, "shuffled: mean": np.mean(shuffled), "shuffled: most": max(shuffled)}
        rows.append({"sets": path.name, "latents": len(weights), **figures})
    print_table(f"Latents named, with real gene names and with {N_SHUFFLES} shuffles of them", rows)


if __name__ == "__main__":
    run_parts(speed, names)
