"""Several studies as one, to train on all of them."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.formats.sample_files import holds_one_sample
from dr_models.data.genes import align_genes, has_genes
from dr_models.data.labels import require_named
from dr_models.data.options import StudyOptions
from dr_models.data.patients import find_patients, linked
from dr_models.data.readers import ExpressionFile
from dr_models.data.sources import Source, as_paths
from dr_models.data.study import Study, StudyReader, Trained
from dr_models.data.text import made_unique
from dr_models.errors import UserError, errors_in, examples
from dr_models.phenotype.index import list_entries
from dr_models.phenotype.studies import (
    LabelledStudy,
    OutcomeOptions,
    as_labelled,
    keep_labelled,
    read_labelled,
)

log = logging.getLogger(__name__)

Part = tuple[str, Source, StudyOptions]  # a study's name, and how to read it


def read_training(
    source: Source, options: StudyOptions, wanted: OutcomeOptions, group: str | None, trained: Trained | None
) -> LabelledStudy:
    """One study; or several: a list, a mapping from their names, or a `group` of the index `source`."""
    parts = _in_group(source, group, options) if group else _listed(source, options)
    if not parts:
        return read_labelled(source, options, trained=trained, wanted=wanted)
    studies: dict[str, Study] = {}
    for name, part, its_options in parts:
        reader = StudyReader(part, its_options, trained, wanted.columns, one_of_many=True)
        with errors_in(name):
            keep_labelled(reader)
        studies[name] = study = reader.load()
        trained = trained or _Template(study)
    joined = _join(studies, group or " + ".join(studies), options.patient)
    require_named(joined.annotations["label"], options.classes, "--classes", joined.name)
    with errors_in(joined.name):
        return as_labelled(joined, options, wanted)


class _Template:
    """The first study, whose genes and probes the others are read with."""

    def __init__(self, study: Study) -> None:
        self.genes, self.probes = study.expression.columns.tolist(), study.probes


def _in_group(source: Source, group: str, options: StudyOptions) -> list[Part]:
    index, *others = as_paths(source)
    if others or options.labels is not None:
        raise UserError("With --group, give one index of studies and no --labels: the labels lie beside it.")
    entries = list_entries(index)
    if not (members := [each for each in entries if each.pair_id.casefold() == group.casefold()]):
        groups = dict.fromkeys(each.pair_id for each in entries if each.pair_id)
        raise UserError(
            f"--group: {index} has no pair_id '{group}'. It has {examples(groups, 20) or 'none'}."
        )
    return [(each.id, *each.locate(options)) for each in members]


def _listed(source: Source, options: StudyOptions) -> list[Part]:
    """Nothing if the source is one study, which a list of one-sample files is too."""
    if isinstance(source, Mapping):
        return [(str(name), each, options) for name, each in source.items()]
    if not isinstance(source, list | tuple) or len(source) < 2:
        return []
    if not all(isinstance(each, str | PathLike) for each in source):
        return [(f"study{number}", each, options) for number, each in enumerate(source, 1)]
    paths = [path for path in as_paths(source) if not path.name.endswith(SAMPLES_SUFFIX)]
    if not paths or not _is_study(paths[0], options):
        return []
    return [
        (name, path, options) for name, path in zip(made_unique(map(study_id, paths)), paths, strict=True)
    ]


def _is_study(path: Path, options: StudyOptions) -> bool:
    if not path.is_file() or holds_one_sample(path):
        return False
    return len(ExpressionFile(path, options.probes, options.orientation).samples) > 1


def _join(studies: Mapping[str, Study], name: str, patient: str | None) -> Study:
    """On the genes that all have. A patient or a sample that is in two of them stays one."""
    parts: Sequence[Study] = list(studies.values())
    genes = parts[0].expression.columns
    for other, study in studies.items():
        genes = genes[has_genes(study.expression.columns, genes)]
        if genes.empty:
            raise UserError(
                f"{other} has no gene in common with the studies before it (it has "
                f"{examples(study.expression.columns, 3)}). Give all the same kind of gene id."
            )
    log.info("The %d studies have %d genes in common.", len(parts), len(genes))
    table = pd.concat([study.annotations.assign(study=each) for each, study in studies.items()])
    table = table.where(table.notna(), "").astype(object)
    frame = pd.DataFrame(np.vstack([align_genes(s.expression, genes) for s in parts]), table.index, genes)
    own = np.array([f"{each}\t{one}" for each, study in studies.items() for one in study.patients], object)
    patients = linked(own, find_patients(frame, table, patient).to_numpy())
    ids = pd.Index(made_unique(map(str, table.index)), dtype=object)
    probes = {gene: probe for study in parts[::-1] for gene, probe in study.probes.items()}
    return Study(frame.set_axis(ids), table.set_axis(ids), pd.Series(patients, ids), name, probes=probes)
