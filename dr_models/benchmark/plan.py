"""What is to be scored: each representation under each scheme, on each study, pair and group."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import permutations

import numpy as np

from dr_models.benchmark.index import Problem
from dr_models.benchmark.representations import SUPERVISED, Representation
from dr_models.benchmark.settings import ACROSS, BATCHES, PAIR, TRANSFERS, BenchmarkSettings
from dr_models.data.fingerprints import find_copies, fingerprint
from dr_models.data.genes import align_genes, has_genes
from dr_models.errors import UserError, examples
from dr_models.phenotype.cohorts import can_hold_out
from dr_models.phenotype.folds import LEAVE_ONE_OUT, check_class_sizes
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.penalties import WEIGHTED_RIDGE
from dr_models.phenotype.studies import LabelledStudy
from dr_models.storage.cache import digest

_VERSION = 4  # raise it when a change to the code changes results


@dataclass(frozen=True, eq=False)
class Experiment:
    studies: tuple[LabelledStudy, ...]  # one; or those to train on, and then the one to test on
    scheme: str
    representation: Representation
    settings: BenchmarkSettings

    @property
    def title(self) -> str:
        return _title(self.studies)

    @property
    def trained_on(self) -> str:
        return " + ".join(study.id for study in self.studies[:-1])

    @property
    def harmonise(self) -> str:
        if self.scheme == BATCHES and self.settings.harmonise == "cohort":  # it would take the file for one
            return "sample"
        return self.settings.harmonise if self.scheme in ACROSS else "none"

    @property
    def labels(self) -> list[Labels]:
        return [_labels(study, self.scheme, self.settings) for study in self.studies]

    @cached_property
    def predictors_key(self) -> str:
        data = [study.expression_key for study in self.studies]
        return digest(_VERSION, data, self.harmonise, self.representation.identity(self.settings))

    @cached_property
    def key(self) -> str:
        """Free of the numbers of repeats and permutations, so that raising them keeps what was done."""
        settings, null_size = (
            self.settings,
            self.settings.n_permutations if self.scheme in TRANSFERS else None,
        )
        labels = [part for each in self.labels for part in (each.y, each.patients, each.cohorts)]
        choices = [self.scheme, settings.penalties, settings.protocol, settings.seed, null_size]
        return digest(self.predictors_key, choices, *labels)

    @cached_property
    def seconds_a_run(self) -> float:
        """A rough guess for one core, good for sizing tasks and weighting the progress bar."""
        n_fits, share = {"train90": (10, 0.9), "train20": (5, 0.2), BATCHES: (5, 0.8)}.get(
            self.scheme, (1, 1.0)
        )
        n_samples, n_genes = (
            sum(len(study.y) for study in self.studies[:-1] or self.studies),
            len(self.studies[0].genes),
        )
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
    as_read_for, check_pair = cache(LabelledStudy.as_read_for), cache(_check_pair)
    for involved, scheme in _occasions(studies, settings):
        title = _title(involved)
        try:
            *training, test = involved
            for study in training:
                check_pair(study, test)
            if not training:
                check_class_sizes(
                    LEAVE_ONE_OUT if scheme == BATCHES else scheme,
                    test.y,
                    _labels(test, scheme, settings).patients,
                    test.classes,
                )
            applicable = _for_outcome(test, settings)
        except UserError as error:
            problems.append(Problem(title, scheme, str(error)))
            continue
        for each in representations:
            try:
                if each.kind in SUPERVISED and not test.classes:
                    raise UserError("it needs classes, and the outcome is continuous.")
                read = _with_its_probes(involved, each, as_read_for)
                experiments.append(Experiment(read, scheme, _simplified(each, read), applicable))
            except UserError as error:
                problems.append(Problem(title, each.name, str(error)))
    return experiments, list(dict.fromkeys(problems))


def _title(studies: Sequence[LabelledStudy]) -> str:
    return " to ".join(filter(None, [" + ".join(study.id for study in studies[:-1]), studies[-1].id]))


def _for_outcome(study: LabelledStudy, settings: BenchmarkSettings) -> BenchmarkSettings:
    if len(study.classes) == 2:
        return settings
    if WEIGHTED_RIDGE not in settings.penalties:
        raise UserError(
            f"the paper's penalties need exactly two classes. Add {WEIGHTED_RIDGE} to penalties, or choose "
            "two with classes=[A,B]."
        )
    return replace(settings, penalties=[WEIGHTED_RIDGE])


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
        for study in studies[1:]:
            genes = genes[has_genes(study.genes, genes)]
        if has_genes(representation.encoder.genes, genes).all():
            return replace(representation, encoder=None)
    return representation


def _occasions(
    studies: Sequence[LabelledStudy], settings: BenchmarkSettings
) -> Iterator[tuple[tuple[LabelledStudy, ...], str]]:
    yield from (((study,), scheme) for study in studies for scheme in settings.schemes)
    groups = defaultdict(list)
    for study in (study for study in studies if study.pair_id):
        groups[study.pair_id.casefold()].append(study)
    for group in groups.values() if settings.pairs else ():
        yield from ((pair, PAIR) for pair in permutations(group, 2))
        for test in group if settings.leave_one_out and len(group) > 2 else ():
            yield (*(study for study in group if study is not test), test), LEAVE_ONE_OUT
    if settings.leave_one_out:
        yield from (((study,), BATCHES) for study in studies if can_hold_out(study.labels))


def _labels(study: LabelledStudy, scheme: str, settings: BenchmarkSettings) -> Labels:
    if scheme == BATCHES:
        return study.labels
    return Labels(study.y, np.arange(len(study.y)) if settings.as_published else study.patients)


def _check_pair(train: LabelledStudy, test: LabelledStudy) -> None:
    if [name.casefold() for name in train.classes] != [name.casefold() for name in test.classes]:
        raise UserError(
            f"the labels differ ({examples(train.classes) or 'numbers'} against "
            f"{examples(test.classes) or 'numbers'}). Use the same labels in all studies of a group."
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
