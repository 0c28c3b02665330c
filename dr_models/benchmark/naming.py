"""Saying what the selected latents stand for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dr_models.analysis.interpret.names import name_latents
from dr_models.benchmark.representations import list_representations
from dr_models.benchmark.results import Results
from dr_models.benchmark.settings import BenchmarkSettings

Names = dict[tuple[str, str], str]  # by representation and latent


def latent_names(encoders: Sequence[Path], settings: BenchmarkSettings, genesets: Path | None) -> Names:
    return {
        (representation.name, latent): name
        for representation in list_representations(settings, encoders)
        if representation.encoder and representation.kind == "encoder"
        for latent, name in name_latents(representation.encoder, genesets).items()
    }


def with_latent_names(results: Results, names: Names) -> Results:
    selected = zip(results.selection["representation"], results.selection["predictor"], strict=True)
    return replace(results, selection=results.selection.assign(name=[names.get(key, "") for key in selected]))
