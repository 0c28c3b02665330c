"""A short name for each latent."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.analysis.interpret.enrichment import Enrichment, enrich
from dr_models.analysis.interpret.genesets import read_gene_sets
from dr_models.analysis.interpret.weights import gene_weights
from dr_models.data.genes import align_genes
from dr_models.encoder import activity
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.top_genes import N_LISTED, marked_genes, top_genes

FDR = 0.05
_GENES_IN_NAME = 3
MOSTLY_STUDIES = 0.8  # of a latent's variance
_MARK = " [mostly between studies]"


def name_latents(encoder: FrozenEncoder, genesets: Path | None = None) -> dict[str, str]:
    """Each latent's top genes, after its gene set or the encoder's own label for it, where there is one."""
    return dict(latent_table(encoder, genesets)[["latent", "name"]].to_numpy())


def latent_table(
    encoder: FrozenEncoder, genesets: Path | None = None, weights: pd.DataFrame | None = None
) -> pd.DataFrame:
    """What `describe_latents` gives, with all that the encoder knows of them."""
    weights = gene_weights(encoder) if weights is None else weights
    enrichment = enrich(weights, read_gene_sets(genesets, encoder.genes)) if genesets else None
    is_known = (encoder.folder / activity.FILE).is_file()
    between = activity.Activity.read(encoder.folder).between_studies if is_known else None
    return describe_latents(weights, enrichment, FDR, between, encoder.labels)


def top_gene_correlations(weights: pd.DataFrame, latents: pd.DataFrame, log2: pd.DataFrame) -> pd.Series:
    """For each latent, the median correlation with its top genes in one study, signed as their weights are.

    Where it is low, the latent moves through its many other genes, and its name says little.
    """
    top = top_genes(weights, N_LISTED)
    names = top["gene"].unique()
    genes = pd.DataFrame(align_genes(log2, list(names)), log2.index, names)
    genes, latents = ((each - each.mean()) / each.std(ddof=0) for each in (genes, latents))
    products = pd.DataFrame(
        genes[top["gene"]].to_numpy() * latents[top["latent"]].to_numpy(), columns=top.index
    )
    return (products.mean() * np.sign(top["z"])).groupby(top["latent"]).median()


def describe_latents(
    weights: pd.DataFrame,
    enrichment: Enrichment | None,
    fdr: float = FDR,
    between_studies: np.ndarray | None = None,
    labels: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """One row a latent. In its name, (+) marks what rises with the latent, and (-) what falls."""
    listed = marked_genes(weights)
    table = pd.DataFrame({"latent": weights.index})
    table["name"] = [" ".join(genes[:_GENES_IN_NAME]) or "all genes alike" for genes in listed]
    titles = pd.Series([(labels or {}).get(latent, "") for latent in weights.index])
    if enrichment:
        best = enrichment.best_sets()
        named = best["fdr"] <= fdr
        titles = (best["gene_set"] + best["end"].map({"high": "(+)", "low": "(-)"})).where(named, titles)
        table["gene_set"], table["fdr"] = best["gene_set"].where(named, ""), best["fdr"].where(named)
    table["name"] = table["name"].where(titles == "", titles + ": " + table["name"])
    if between_studies is not None:
        table["name"] += np.where(between_studies > MOSTLY_STUDIES, _MARK, "")
    return table.assign(top_genes=list(map(" ".join, listed)))
