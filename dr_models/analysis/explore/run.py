"""The `explore` workflow."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dr_models.analysis.explore import report as sections
from dr_models.analysis.explore.components import Components, find_components
from dr_models.analysis.explore.preprocess import Prepared, prepare
from dr_models.analysis.explore.statistics import anova_by_component, overall_tests, pairwise_tests
from dr_models.analysis.inputs import Source, encode, read_samples
from dr_models.data.patients import named_patients
from dr_models.data.scale import to_log2
from dr_models.errors import UserError, examples
from dr_models.files import write_table
from dr_models.report.page import Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    log: bool | None = None
    scaling: str | None = None  # unit variance for features; latents keep their own spread
    variance: float = 0.8
    n_permutations: int = 9999
    seed: int = 0


def run_explore(source: Source, group: str, settings: Settings, out: Path) -> None:
    features, table = read_samples(source, [group], "--samples")
    groups = table[group]
    _refuse_two_spellings(groups)
    tested, warnings = _testable(groups, source.table or source.path)
    patients = named_patients(table)[tested]
    if patients[patients != ""].duplicated().any():
        warnings.append(
            "Some patients have several samples, but the tests take samples to be independent. "
            "For valid p-values, keep one sample a patient."
        )
    prepared = _prepare(features, source, settings)
    for message in (*warnings, *prepared.notes):
        log.info(message)

    components = find_components(prepared.scaled, settings.variance)
    scores, members = components.scores[tested], groups[tested]
    tables = _component_tables(components, groups) | {
        "permanova": overall_tests(
            scores, components.n_kept, members, settings.n_permutations, settings.seed
        ),
        "pairwise": pairwise_tests(scores, members, settings.n_permutations, settings.seed),
        "anova": anova_by_component(scores.iloc[:, : components.n_kept], members),
    }

    sizes = (f"{name} ({size})" for name, size in members.value_counts().sort_index().items())
    report = Report(
        f"Exploration of {source.path.name}",
        f"{len(features):,} samples, {prepared.scaled.shape[1]:,} features; {group}: {examples(sizes, 10)}",
    )
    for warning in warnings:
        report.warning(warning)
    sections.add_preparation(report, prepared)
    sections.add_components(report, components, groups.replace("", "(no group)"))
    sections.add_tests(report, tables, settings.n_permutations)
    for name, result in tables.items():
        write_table(out / f"{name}.tsv", result)
    report.write(out / "report.html")
    headline = tables["permanova"][["test", "f", "r2", "p"]].to_string(
        index=False, float_format="{:.4g}".format
    )
    log.info("%s\nWrote %s", headline, out / "report.html")


def _refuse_two_spellings(groups: pd.Series) -> None:
    """Names that differ only in letter case may be one group or two."""
    spellings = groups.drop_duplicates()
    if len(doubtful := spellings[spellings.str.casefold().duplicated(keep=False)]):
        raise UserError(
            f"Column '{groups.name}' has groups that differ only in case ({examples(sorted(doubtful))}). "
            "Spell each group one way, or give different groups different names."
        )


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


def _prepare(features: pd.DataFrame, source: Source, settings: Settings) -> Prepared:
    if source.frozen:
        latents, note = encode(to_log2(features, source.scale, str(source.path)), source.frozen)
        prepared = prepare(latents, bool(settings.log), settings.scaling or "none")
        return Prepared(prepared.stages, [note, *prepared.notes])
    take_log = settings.log
    if source.scale != "auto":
        features, take_log = to_log2(features, source.scale, str(source.path)), False
    try:
        return prepare(features, take_log, settings.scaling or "unit")
    except UserError as error:
        raise UserError(f"{source.path}: {error}") from error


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
