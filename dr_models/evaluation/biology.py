"""What a run's report shows of the biology: the leading latents' genes, and a map of the samples."""

from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from dr_models.encoder.activity import Activity
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.linear import LinearMaps
from dr_models.encoder.top_genes import marked_genes
from dr_models.evaluation import figures
from dr_models.report.page import Report

_MOST_LISTED, _MOST_ANNOTATIONS, _MOST_VALUES = 300, 2, 12
_BOOKKEEPING = ["sample", "study", "patient", "also_in", "outlier", "keep"]


def add_latents(report: Report, folder: Path) -> None:
    """Of a linear encoder. A network's latents have no order, and take longer to name."""
    maps = (encoder := FrozenEncoder(folder)).maps
    assert isinstance(maps, LinearMaps)
    weights = pd.DataFrame(maps.components, maps.latent_names, encoder.genes)[:_MOST_LISTED]
    table = pd.DataFrame({"Latent": weights.index, "Top genes": list(map(" ".join, marked_genes(weights)))})
    if len((activity := Activity.of_encoder(folder)).studies) > 1:
        table["Highest in"] = [activity.studies[row][0] for row in activity.study_rows[0, 0, : len(table)]]
        table["Between studies"] = activity.between_studies[: len(table)].round(2)
    report.section("The leading latents")
    report.table(
        table,
        "(+) marks a gene that rises with the latent, and (-) one that falls. A latent whose variance lies "
        "nearly all between studies tells tissue, platform or batch. `dr-models interpret` adds gene sets.",
        searchable=True,
    )


def add_map(report: Report, latents: Tensor, samples: pd.DataFrame) -> None:
    """By study, and by the annotations that most of these `samples` have."""
    others = samples.drop(columns=_BOOKKEEPING, errors="ignore").fillna("").astype(str)
    filled = (others != "").mean()[others.mask(others == "").nunique().between(2, _MOST_VALUES)]
    names = list(filled[filled >= 0.5].nlargest(_MOST_ANNOTATIONS).index)
    if samples["study"].nunique() > 1 or not names:
        names.insert(0, "study")
    report.section("Map of the samples")
    points = figures.leading_scores(latents)
    for name in names:
        groups = np.asarray(samples["study"] if name == "study" else others[name].replace("", "(not given)"))
        caption = f"{len(samples):,} samples on the first two principal axes of their latents, by {name}."
        report.figure(figures.latent_map(points, groups), caption)
