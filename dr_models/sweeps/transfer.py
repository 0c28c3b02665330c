"""Training with labelled studies kept out, and scoring the encoder on them against the genes."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from dr_models.benchmark.index import Collection, read_index
from dr_models.benchmark.representations import COVERED
from dr_models.benchmark.run import score_studies
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.benchmark.statistics import differences_from_genes
from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.compendium.survey import Survey
from dr_models.data.fingerprints import fingerprint
from dr_models.data.genes import align_genes
from dr_models.encoder.samples import TrainingSamples
from dr_models.errors import UserError, examples
from dr_models.evaluation.run import evaluate_run
from dr_models.numerics.ranks import Ranks
from dr_models.phenotype.penalties import L1_RATIOS, WEIGHTED_RIDGE
from dr_models.phenotype.studies import LabelledStudy
from dr_models.sweeps.rank_by import RankBy
from dr_models.training.folder import RUNS
from dr_models.training.settings import Result, TrainSettings

log = logging.getLogger(__name__)


def train_and_score(
    rank_by: RankBy, settings: TrainSettings, train: Callable[[TrainSettings], Result]
) -> Result:
    """The result of `train`, and under `gains` the encoder's MCC less its genes' on rank_by's studies."""
    protocol = BenchmarkSettings(
        (),
        (*L1_RATIOS, WEIGHTED_RIDGE),
        leave_one_out=False,
        n_repeats=rank_by.n_repeats,
        n_permutations=0,
        harmonise=rank_by.harmonise,
    )
    data, collection = settings.data, _read_studies(rank_by.studies, rank_by.only)
    overlapping = _overlapping(collection.studies, CompendiumDataModule(**asdict(data)).survey)
    result = train(
        replace(settings, data=replace(data, exclude_studies=[*data.exclude_studies, *overlapping]))
    )
    if Ranks.current().rank > 0:
        return result
    run = RUNS / result["name"]
    evaluate_run(run, data.cache, accelerator=settings.trainer.accelerator)
    return result | {"gains": _gains(run / "encoder", collection, protocol, data.cache / "benchmark")}


def _read_studies(index: Path | None, only: Sequence[str]) -> Collection:
    if index is None:
        raise UserError("rank_by.only needs rank_by.studies, the index that lists those studies.")
    collection = read_index(index, list(only))
    if collection.problems:
        raise UserError(f"rank_by: {collection.problems[0].study}: {collection.problems[0].message}")
    if not collection.studies:
        raise UserError(f"rank_by.studies: no study of {index} has labels. Add them, or name another index.")
    if continuous := [study.id for study in collection.studies if not study.classes]:
        raise UserError(
            f"rank_by compares by MCC, and {examples(continuous)} has a continuous outcome. Name the other "
            "studies with rank_by.only."
        )
    return collection


def _overlapping(studies: Sequence[LabelledStudy], found: Survey) -> set[str]:
    """The compendium's studies that have a scored study's id, or one of its samples under any name."""
    genes, samples = found.compendium.genes, found.compendium.samples
    scored = TrainingSamples(
        [str(name) for study in studies for name in study.expression.index],
        np.concatenate([fingerprint(align_genes(study.expression, genes), genes) for study in studies]),
    )
    is_named = samples["study"].isin([study.id for study in studies])
    names = set(samples["study"][is_named | scored.contain(samples["sample"], found.fingerprints)])
    if names == set(samples["study"]):
        raise UserError(
            f"rank_by: every study of {found.compendium.path} holds scored samples, so none is left to train "
            "on. Score fewer with rank_by.only, or add other studies to the compendium."
        )
    if names:
        log.info("Keeping %s out of training, because rank_by scores their samples.", examples(sorted(names)))
    return names


def _gains(
    encoder: Path, collection: Collection, protocol: BenchmarkSettings, cache: Path
) -> dict[str, float]:
    """The mean difference over studies in each scheme, and as `gain` the mean of the schemes."""
    scores = score_studies(collection, [encoder], protocol, cache).scores
    if len(seen := scores["study"][scores["n_seen"] > 0].unique()):
        raise UserError(
            f"rank_by: the encoder inherits training on samples of {examples(seen)}. "
            "Score other studies, or give init_from a run that excluded these."
        )
    sides = scores.groupby(["study", "trained_on", "scheme"])["representation"].agg(
        lambda names: names.str.startswith(COVERED).nunique()
    )
    if len(lost := sides[sides < 2].index.unique("study")):
        raise UserError(f"rank_by: the encoder cannot be scored on {examples(lost)}; the log says why.")
    by_scheme = differences_from_genes(scores).set_index("scheme")["difference"]
    gains = {"gain": float(by_scheme.mean())} | by_scheme.add_prefix("gain_").to_dict()
    log.info("MCC less that of the genes: %s.", ", ".join(f"{k} {v:+.3f}" for k, v in gains.items()))
    return gains
