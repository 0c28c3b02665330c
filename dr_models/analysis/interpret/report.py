"""report.html of an interpretation."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dr_models.analysis.interpret.enrichment import FAIR_SHARE, TOP_GENES
from dr_models.analysis.interpret.names import MOSTLY_STUDIES
from dr_models.analysis.interpret.weights import ENDS
from dr_models.report.figures import COLOURS, panels
from dr_models.report.page import Report

if TYPE_CHECKING:
    from dr_models.analysis.interpret.run import Interpretation

_SETS_A_LATENT, _PLACES_AN_END, _SETS_DRAWN = 5, 3, 20


def make_report(result: "Interpretation", title: str, source: str, fdr: float) -> Report:
    latents = result.latents
    report = Report(f"What {title} has learned", f"{len(latents)} latents; activities in {source}")
    n_between = int((latents["between_studies"] > MOSTLY_STUDIES).sum())
    if "gene_set" in latents:
        report.text(f"A gene set names {(latents['gene_set'] != '').sum()} of the {len(latents)} latents.")
    else:
        first = latents.iloc[0]
        report.text(f"Each name gives a latent's top genes. That of {first['latent']} is {first['name']}.")
    shown = latents.drop(columns=["gene_set", "sd"], errors="ignore").round({"between_studies": 2})
    legend = "(+) marks what rises with a latent, against the average gene, and (-) what falls."
    if result.studies["study"].nunique() > 1:
        report.text(f"{n_between} of the {len(latents)} latents mostly tell studies apart.")
        legend += (
            " 'Between studies' is the share of a latent's variance that separates studies: near 1, it tells "
            "tissue, platform or batch."
        )
    else:
        del shown["between_studies"]

    report.section("Latents")
    report.text(legend)
    report.table(_readable(shown), "Search for a gene, a gene set or a latent.", searchable=True)
    _add_gene_sets(report, result, fdr)
    report.section("Where each latent is most active")
    places = latents[["latent", "name"]]
    for column, table in {"study": result.studies, "sample": result.samples}.items():
        if table[column].nunique() > 1:
            caption = f"By {column}, in standard deviations of the latent from its mean."
            report.table(
                _readable(places.join(_ends(table, column), on="latent").fillna("")), caption, searchable=True
            )
    return report


def _add_gene_sets(report: Report, result: "Interpretation", fdr: float) -> None:
    report.section("Gene sets")
    if "gene_set" not in result.latents:
        report.text("None were given. Pass a GMT file with --genesets, such as MSigDB's Hallmark sets.")
        return
    named = result.latents[result.latents["gene_set"] != ""]
    report.text(
        f"To name a latent, a set must pass an FDR of {fdr:g}. Such a "
        f"set has at least {FAIR_SHARE:.0%} of the weight of the latent's top {TOP_GENES} genes. That "
        "does not show that the latent is that process."
    )
    if len(named):
        clearest = named.sort_values("fdr", kind="stable").drop_duplicates("gene_set").head(_SETS_DRAWN)
        report.figure(_bars(clearest), "The clearest names, each with the latent that shows it best.")
    if len(result.enrichment):
        strongest = result.enrichment.groupby("latent", sort=False).head(_SETS_A_LATENT)
        caption = f"Up to {_SETS_A_LATENT} sets a latent; enrichment.tsv has all that pass."
        report.table(_readable(strongest.drop(columns="p").round({"fold": 1})), caption, searchable=True)


def _bars(named: pd.DataFrame) -> Figure:
    figure, (panel,) = panels(height=1 + 0.22 * len(named))
    figure.set_figwidth(9)
    labels = named["name"].map(lambda name: name if len(name) < 80 else f"{name[:35]}...{name[-42:]}")
    panel.barh(labels + "  " + named["latent"], -np.log10(named["fdr"].clip(1e-300)), color=COLOURS[0])
    panel.set(xlabel="-log10 FDR", ylim=(len(named) - 0.4, -0.6))
    panel.tick_params(axis="y", labelsize=8)
    return figure


def _ends(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """For each latent, its first few studies or samples at each end, as text."""
    table = table.groupby(["latent", "end"]).head(_PLACES_AN_END)
    place = table["study"] if column == "study" else table["sample"] + " of " + table["study"]
    listed = place + table["z"].map(" ({:+.1f})".format)
    return (
        listed.groupby([table["latent"], table["end"]]).agg(", ".join).unstack().reindex(columns=list(ENDS))
    )


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: "FDR" if name == "fdr" else name.replace("_", " ").capitalize())
