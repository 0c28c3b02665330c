"""Interpreting an encoder, from Python."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dr_models.analysis.interpret.activity import sample_table, study_table
from dr_models.analysis.interpret.enrichment import enrich
from dr_models.analysis.interpret.genesets import GeneSets
from dr_models.analysis.interpret.names import FDR, describe_latents
from dr_models.analysis.interpret.report import make_report
from dr_models.analysis.interpret.weights import gene_weights
from dr_models.encoder.activity import Activity
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.top_genes import top_genes
from dr_models.storage.files import as_tsv

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Interpretation:
    """Each table is written as <its name>.tsv."""

    latents: pd.DataFrame
    genes: pd.DataFrame
    enrichment: pd.DataFrame
    studies: pd.DataFrame
    samples: pd.DataFrame


def interpret_encoder(
    encoder: FrozenEncoder,
    sets: GeneSets | None = None,
    activity: Activity | None = None,
    n_genes: int = 50,
    fdr: float = FDR,
) -> Interpretation:
    """`activity` is by default that of the encoder's training samples."""
    activity = activity or Activity.of_encoder(encoder.folder)
    weights = gene_weights(encoder)
    enrichment = enrich(weights, sets) if sets else None
    latents = describe_latents(weights, enrichment, fdr, activity.between_studies, encoder.labels)
    return Interpretation(
        latents.assign(sd=activity.spread, between_studies=activity.between_studies),
        top_genes(weights, n_genes),
        enrichment.discoveries(fdr) if enrichment else pd.DataFrame(columns=["latent", "gene_set"]),
        study_table(activity, encoder.latent_names),
        sample_table(activity, encoder.latent_names),
    )


def write_interpretation(result: Interpretation, title: str, source: str, fdr: float, output: Path) -> None:
    """`source` says whose samples the activities are."""
    tables = {f"{name}.tsv": as_tsv(table) for name, table in vars(result).items()}
    make_report(result, title, source, fdr).write(output / "report.html", tables)
    if "gene_set" in result.latents:
        n_named = (result.latents["gene_set"] != "").sum()
        log.info("A gene set names %d of the %d latents, at an FDR of %g.", n_named, len(result.latents), fdr)
    log.info("The tables are in %s, and the report is %s.", output, output / "report.html")
