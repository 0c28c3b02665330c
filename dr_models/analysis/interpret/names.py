"""A short name for each latent."""

from pathlib import Path

import pandas as pd

from dr_models.analysis.interpret.enrichment import Enrichment, enrich
from dr_models.analysis.interpret.genesets import read_gene_sets
from dr_models.analysis.interpret.weights import gene_weights, top_genes
from dr_models.encoder.frozen import FrozenEncoder

FDR = 0.05
_GENES_IN_NAME, _GENES_LISTED = 3, 10


def name_latents(encoder: FrozenEncoder, genesets: Path | None = None) -> dict[str, str]:
    """Each latent's gene set, or its top genes where no set is enriched or none is given."""
    weights = gene_weights(encoder)
    enrichment = enrich(weights, read_gene_sets(genesets, encoder.genes)) if genesets else None
    return dict(describe_latents(weights, enrichment)[["latent", "name"]].to_numpy())


def describe_latents(weights: pd.DataFrame, enrichment: Enrichment | None, fdr: float = FDR) -> pd.DataFrame:
    """One row a latent. In its name, (+) marks what rises with the latent, and (-) what falls."""
    top = top_genes(weights, _GENES_LISTED)
    marked = (top["gene"] + top["z"].map(lambda z: "(+)" if z > 0 else "(-)")).groupby(top["latent"])
    listed = marked.agg(list).reindex(weights.index).map(lambda genes: genes if type(genes) is list else [])
    table = pd.DataFrame({"latent": weights.index})
    table["name"] = [" ".join(genes[:_GENES_IN_NAME]) or "all genes alike" for genes in listed]
    if enrichment:
        best = enrichment.best_sets()
        named = best["fdr"] <= fdr
        signs = best["end"].map({"high": "(+)", "low": "(-)"})
        table["name"] = (best["gene_set"] + signs).where(named, table["name"])
        table["gene_set"], table["fdr"] = best["gene_set"].where(named, ""), best["fdr"].where(named)
    return table.assign(top_genes=list(map(" ".join, listed)))
