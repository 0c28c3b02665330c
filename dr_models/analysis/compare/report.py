"""report.html of a comparison."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dr_models.analysis.compare.summary import Comparison
from dr_models.analysis.interpret.activity import study_table
from dr_models.encoder import activity
from dr_models.report.figures import COLOURS, panels
from dr_models.report.page import Report

_N_LEADING, _N_STUDIES = 8, 3
_COLUMNS = {
    "name": "Program",
    "latent": "Latent",
    "contrast": "Contrast",
    "effect_in_sd": "Effect, in SD",
    "p": "p",
    "fdr": "FDR",
    "top_genes_r": "Top genes' r",
}


def make_report(result: Comparison) -> Report:
    design = result.design
    sizes = ", ".join(f"{group} ({(design.labels == group).sum()})" for group in design.groups)
    report = Report(
        f"Gene programs by {design.variable}",
        f"{result.source}: {len(design.labels):,} samples of {result.patients.nunique():,} patients. {sizes}",
    )
    report.text(result.finding)
    for note in design.notes:
        report.warning(note)
    shown = result.table.round({"effect_in_sd": 2, "top_genes_r": 2})[list(_COLUMNS)].rename(columns=_COLUMNS)
    report.table(
        shown,
        "(+) marks a gene that rises with the program, and (-) one that falls. The SD is that of the samples "
        "around the fitted model. The last column is the median correlation of a program with its ten top "
        "genes in this study: where it is low, the name says little. [mostly between studies] marks a "
        "program that differed far more between the training studies than within them.",
        searchable=True,
    )
    places = _most_active(result)
    for _, row in result.found.head(_N_LEADING).iterrows():
        report.section(row["name"])
        where = (
            f" In training, it was most active in {places[row['latent']]}." if row["latent"] in places else ""
        )
        report.text(f"{result.describe(row)} Its top genes are {row['top_genes'].replace(' ', ', ')}.{where}")
        report.figure(_plot(result, row["latent"]), "Each point is a sample, as measured and not adjusted.")
    report.section("Method")
    report.text(
        f"{result.about_encoder} Each is tested in a linear model with moderated variances, as in limma, and "
        f"the FDR is Benjamini and Hochberg's. {result.tests.method}"
    )
    if result.encoder.labels:
        report.text("The programs' names are model-labelled from their top genes. Go by the genes.")
    report.text("A batch that goes with the groups would show here just as biology does.")
    return report


def _most_active(result: Comparison) -> dict[str, str]:
    """For each latent, the training studies with the highest mean."""
    encoder = result.encoder
    if not (encoder.folder / activity.FILE).is_file():
        return {}
    table = study_table(activity.Activity.read(encoder.folder), encoder.latent_names)
    if table["study"].nunique() < 2:
        return {}
    highest = table[table["end"] == "high"].groupby("latent").head(_N_STUDIES)
    tissues = encoder.config.get("studies", {})
    described = highest["study"].map(lambda name: f"{name} ({tissues[name]})" if name in tissues else name)
    return described.groupby(highest["latent"]).agg("; ".join).to_dict()


def _plot(result: Comparison, latent: str) -> Figure:
    design, values = result.design, result.latents[latent]
    figure, (panel,) = panels(height=2.4)
    size = np.clip(3000 / len(values), 3, 22)
    if not design.groups:
        panel.scatter(design.labels, values, s=size, color=COLOURS[0], lw=0)
        panel.set(xlabel=design.variable, ylabel=latent)
        return figure
    codes = pd.Categorical(design.labels, design.groups).codes
    x = pd.Series(codes + np.random.default_rng(0).uniform(-0.15, 0.15, len(codes)), values.index)
    for rows in x.groupby(result.patients).groups.values():
        if design.labels[rows].nunique() > 1:
            panel.plot(
                in_order := x[rows].sort_values(), values[in_order.index], color="0.8", lw=0.7, zorder=0
            )
    panel.scatter(x, values, s=size, c=[COLOURS[code % len(COLOURS)] for code in codes], lw=0)
    places = np.arange(len(design.groups))
    panel.hlines(values.groupby(codes).mean(), places - 0.25, places + 0.25, color="0.2")
    panel.set_xticks(
        places, [textwrap.fill(group, 22) for group in design.groups], rotation=90 * (len(places) > 6)
    )
    panel.set(ylabel=latent)
    return figure
