"""The `explore` workflow."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.analysis.explore import report as sections
from dr_models.analysis.explore.components import Components, find_components
from dr_models.analysis.explore.preprocess import Prepared, prepare
from dr_models.analysis.explore.statistics import Design, anova_by_component, overall_tests, pairwise_tests
from dr_models.analysis.inputs import encode
from dr_models.data.formats.columns import are_genes
from dr_models.data.options import StudyOptions
from dr_models.data.scale import CONVERSIONS, DoubtfulScale, looks_logged
from dr_models.data.sources import Source
from dr_models.data.study import StudyReader
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError, errors_in, examples
from dr_models.report.page import Report
from dr_models.storage.files import as_tsv

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExploreSettings:
    log: bool | None = None
    scaling: str | None = None  # unit variance for features; latents keep their own spread
    variance: float = 0.8
    n_permutations: int = 9999
    seed: int = 0


def run_explore(
    source: Source, options: StudyOptions, settings: ExploreSettings, out: Path, encoder: Path | None = None
) -> None:
    """The groups are the study's labels."""
    frozen = FrozenEncoder(encoder) if encoder else None
    reader, group = StudyReader(source, options, frozen), options.label or "label"
    groups = reader.labels.rename(group)
    tested, warnings = _testable(groups, reader.described_by)
    prepared, patients = _prepare(reader, frozen, settings)
    for message in (*warnings, *prepared.notes):
        log.info(message)

    components = find_components(prepared.scaled, settings.variance)
    members = groups[tested]
    scores, design = Design.of(components.scores[tested], members, patients[tested])
    log.info(design.explanation)
    tables = _component_tables(components, groups) | {
        "permanova": overall_tests(scores, components.n_kept, design, settings.n_permutations, settings.seed),
        "pairwise": pairwise_tests(scores, design, settings.n_permutations, settings.seed),
        "anova": anova_by_component(scores.iloc[:, : components.n_kept], design),
    }

    sizes = (f"{name} ({size})" for name, size in members.value_counts().sort_index().items())
    report = Report(
        f"Exploration of {reader.path.name}",
        f"{len(groups):,} samples, {prepared.scaled.shape[1]:,} features; {group}: {examples(sizes, 10)}",
    )
    for warning in warnings:
        report.warning(warning)
    sections.add_finding(report, tables)
    sections.add_components(report, components, groups.replace("", "(no group)"))
    sections.add_tests(report, tables, settings.n_permutations, design.explanation)
    sections.add_preparation(report, prepared)
    report.write(out / "report.html", {f"{name}.tsv": as_tsv(table) for name, table in tables.items()})
    headline = tables["permanova"][["test", "f", "r2", "p"]].to_string(
        index=False, float_format="{:.4g}".format
    )
    log.info("%s\nWrote %s", headline, out / "report.html")


def _testable(groups: pd.Series, path: Path) -> tuple[pd.Series, list[str]]:
    """Which samples the tests can use, and why the others are left out."""
    unnamed = groups == ""
    alone = ~unnamed & ~groups.duplicated(keep=False)
    tested = ~(unnamed | alone)
    if groups[tested].nunique() < 2:
        raise UserError(
            f"{path}: column '{groups.name}' needs at least two groups of two or more samples, but holds "
            f"{examples(groups[~unnamed].unique()) or 'nothing'}. Choose another column with --group."
        )
    return tested, [
        f"Plotted but not tested, {reason}: {examples(groups.index[rows])}."
        for reason, rows in {"having no group": unnamed, "being a group of one": alone}.items()
        if rows.any()
    ]


def _prepare(
    reader: StudyReader, frozen: FrozenEncoder | None, settings: ExploreSettings
) -> tuple[Prepared, pd.Series]:
    """The scaled features, and each sample's patient."""
    take_log, scaling, notes = settings.log, settings.scaling or "unit", []
    if frozen or reader.options.scale != "auto" or not (take_log is False or _is_plain(reader)):
        features = log2 = reader.log2()
        take_log = False
        notes.append(f"The {CONVERSIONS[reader.file.scale]}.")
    else:  # the lesson fills the gaps before it takes logarithms
        features = reader.as_read()
        if (infinite := np.isinf(features)).any(axis=None):
            notes.append(f"{infinite.to_numpy().sum()} infinite values are taken as missing.")
            features = features.mask(infinite)
        log2 = features if looks_logged(features.to_numpy()) else np.log2(features.clip(lower=0) + 1)
    patients = reader.patients(log2, for_splits=False)
    if frozen:
        features, note = encode(features, frozen)
        take_log, scaling = bool(settings.log), settings.scaling or "none"
        notes.append(note)
    with errors_in(reader.path):
        prepared = prepare(features, take_log, scaling)
    return Prepared(prepared.stages, [*notes, *prepared.notes]), patients


def _is_plain(reader: StudyReader) -> bool:
    """Whether the values need no more than a logarithm. Metabolites and the like may be on any scale."""
    try:
        return reader.file.scale in ("log2", "linear", "ratios")
    except DoubtfulScale:
        if are_genes(reader.file.genes.tolist()):
            raise
        return True


def _component_tables(components: Components, groups: pd.Series) -> dict[str, pd.DataFrame]:
    shown = components.variance.index[: max(components.n_kept, 2)]
    scores = pd.concat([groups.rename("group"), components.scores[shown]], axis=1)
    loadings = pd.concat(
        [components.contributions.rename("contribution"), components.loadings[shown]], axis=1
    )
    return {
        "variance": components.variance.reset_index(),
        "scores": scores.reset_index(names="sample"),
        "loadings": loadings.reset_index(names="feature"),
    }
