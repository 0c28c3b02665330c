"""What is to be scored: each representation under each scheme, on each study and each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import permutations

import numpy as np

from dr_models.benchmark.index import Problem
from dr_models.benchmark.protocol import Labels
from dr_models.benchmark.representations import Representation
from dr_models.benchmark.settings import PAIR, BenchmarkSettings
from dr_models.data.fingerprints import find_copies, fingerprint
from dr_models.data.genes import align_genes, has_genes
from dr_models.errors import UserError, examples
from dr_models.phenotype.folds import check_class_sizes
from dr_models.phenotype.studies import LabelledStudy
from dr_models.storage.cache import digest

_VERSION = 2  # raise it when a change to the code changes results


@dataclass(frozen=True, eq=False)
class Experiment:
    studies: tuple[LabelledStudy, ...]  # one, or the training and the test study
    scheme: str
    representation: Representation
    settings: BenchmarkSettings

    @property
    def title(self) -> str:
        return " to ".join(study.id for study in self.studies)

    @property
    def labels(self) -> list[Labels]:
        return [_labels(study, self.settings) for study in self.studies]

    @cached_property
    def predictors_key(self) -> str:
        data = [study.expression_key for study in self.studies]
        how = self.settings.harmonise if self.scheme == PAIR else None
        return digest(_VERSION, data, how, self.representation.identity(self.settings))

    @cached_property
    def key(self) -> str:
        """Free of the numbers of repeats and permutations, so that raising them keeps what was done."""
        settings, null_size = self.settings, self.settings.n_permutations if self.scheme == PAIR else None
        labels = [part for each in self.labels for part in (each.y, each.patients)]
        choices = [self.scheme, settings.penalties, settings.protocol, settings.seed, null_size]
        return digest(self.predictors_key, choices, *labels)

    @cached_property
    def seconds_a_run(self) -> float:
        """A rough guess for one core, good for sizing tasks and weighting the progress bar."""
        n_fits, share = {"train90": (10, 0.9), "train20": (5, 0.2), PAIR: (1, 1.0)}[self.scheme]
        n_samples, n_genes = self.studies[0].expression.shape
        kind, encoder = self.representation.kind, self.representation.encoder
        p = {"gene": n_genes, "lol": self.settings.lol_components, "cca": 1}.get(kind, n_samples)
        if encoder:
            p = len(encoder.latent_names) if kind == "encoder" else min(n_genes, len(encoder.genes))
        n = share * n_samples
        one_fit = 0.012 + 2e-6 * p + 4e-8 * n * p + 2e-10 * n * min(n, p) * p + 2e-6 * n * min(n, p)
        return n_fits * one_fit * len(self.settings.penalties) / 4


def plan(
    studies: Sequence[LabelledStudy], representations: Sequence[Representation], settings: BenchmarkSettings
) -> tuple[list[Experiment], list[Problem]]:
    experiments, problems = [], []
    as_read_for = cache(LabelledStudy.as_read_for)
    for involved, scheme in _occasions(studies, settings):
        title = " to ".join(study.id for study in involved)
        try:
            _check(involved, scheme, settings)
        except UserError as error:
            problems.append(Problem(title, scheme, str(error)))
            continue
        for each in representations:
            try:
                read = _with_its_probes(involved, each, as_read_for)
                experiments.append(Experiment(read, scheme, _simplified(each, read), settings))
            except UserError as error:
                problems.append(Problem(title, each.name, str(error)))
    return experiments, list(dict.fromkeys(problems))


def _with_its_probes(
    studies: tuple[LabelledStudy, ...],
    representation: Representation,
    as_read_for: Callable[..., LabelledStudy],
) -> tuple[LabelledStudy, ...]:
    """An encoder gets the probes that it was trained on, and otherwise a test study those of the first."""
    if encoder := representation.encoder:
        return tuple(as_read_for(study, encoder) for study in studies)
    return studies[0], *(as_read_for(study, studies[0]) for study in studies[1:])


def _simplified(representation: Representation, studies: Sequence[LabelledStudy]) -> Representation:
    """Where an encoder covers all the genes, the runs on all genes serve for its genes too."""
    if representation.kind == "gene" and representation.encoder:
        genes = studies[0].expression.columns
        shared = genes[has_genes(studies[-1].genes, genes)]
        if has_genes(representation.encoder.genes, shared).all():
            return replace(representation, encoder=None)
    return representation


def _occasions(
    studies: Sequence[LabelledStudy], settings: BenchmarkSettings
) -> Iterator[tuple[tuple[LabelledStudy, ...], str]]:
    yield from (((study,), scheme) for study in studies for scheme in settings.schemes)
    for train, test in permutations(studies if settings.pairs else (), 2):
        if train.pair_id and train.pair_id.casefold() == test.pair_id.casefold():
            yield (train, test), PAIR


def _labels(study: LabelledStudy, settings: BenchmarkSettings) -> Labels:
    return Labels(study.y, np.arange(len(study.y)) if settings.as_published else study.patients)


def _check(studies: Sequence[LabelledStudy], scheme: str, settings: BenchmarkSettings) -> None:
    if scheme == PAIR:
        _check_pair(*studies)
    else:
        check_class_sizes(scheme, studies[0].y, _labels(studies[0], settings).patients, studies[0].classes)


def _check_pair(train: LabelledStudy, test: LabelledStudy) -> None:
    if [name.casefold() for name in train.classes] != [name.casefold() for name in test.classes]:
        raise UserError(
            f"the labels differ ({examples(train.classes)} against {examples(test.classes)}). "
            "Use the same two labels in both studies of a pair."
        )
    if shared := sorted(train.patient_ids & test.patient_ids):
        raise UserError(
            f"{len(shared)} patients of {test.id} ({examples(shared)}) are also in {train.id}, so it is no "
            "independent test. Clear their labels in one of the two, or give each patient a unique id."
        )
    genes = train.expression.columns
    sketches = [fingerprint(align_genes(study.expression, genes), genes) for study in (test, train)]
    if len(copies := test.expression.index[find_copies(*sketches) >= 0]):
        raise UserError(
            f"{len(copies)} samples of {test.id} ({examples(copies)}) are also in {train.id}, so it is no "
            "independent test. Clear their labels in one of the two."
        )
