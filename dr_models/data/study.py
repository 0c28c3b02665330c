"""The one way in which every command reads a study: log2 values, annotations and patients."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from dr_models.data.annotations import study_id, with_table
from dr_models.data.formats.memory import is_anndata
from dr_models.data.hgnc import is_symbol
from dr_models.data.labels import Unlabelled, in_classes, one_spelling, require_named
from dr_models.data.matching import NoRows
from dr_models.data.options import StudyOptions
from dr_models.data.patients import NO_COLUMN, distinctive, find_patients
from dr_models.data.readers import ExpressionFile
from dr_models.data.scale import CONVERSIONS
from dr_models.data.sources import Source
from dr_models.data.tables import with_names
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


class Trained(Protocol):
    """An encoder, a predictor or a training study, whose genes and probes a study should be read with."""

    @property
    def genes(self) -> Sequence[str]: ...

    @property
    def probes(self) -> Mapping[str, str]: ...


@dataclass(frozen=True, eq=False)
class Study:
    """A study as every command sees it. The three tables have the sample ids as their index.

    Attributes
    ----------
    expression : Samples x genes, in log2.
    annotations : What is known of each sample, as text, with "" where nothing is. `label` has the classes.
    patients : Each sample's patient. Samples with the same one stay together in every split and test.
    name : The file's or folder's name.
    scale : What the values were before they became log2.
    probes : The probe that stands for each gene, where probes were chosen.
    distinctive_patients : Those that would be the same people in any other study.
    """

    expression: pd.DataFrame
    annotations: pd.DataFrame
    patients: pd.Series
    name: str = "study"
    scale: str = "log2"
    probes: dict[str, str] = field(default_factory=dict)
    distinctive_patients: frozenset[str] = frozenset()


def load_study(
    source: Source,
    *,
    labels: Any = None,
    label: str | None = None,
    classes: Sequence[str] | str = (),
    merge: Mapping[str, str] | Sequence[str] = (),
    patient: str | None = None,
    probes: str | PathLike[str] | None = None,
    scale: str = "auto",
    orientation: str | None = None,
    single_cell: bool = False,
    encoder: Any = None,
) -> Study:
    """Read a study: its log2 values under gene symbols, its annotations, and its samples' patients.

    Parameters
    ----------
    source
        A file of any supported format, a folder or list of files that hold one sample each, a GEO accession,
        a DataFrame of samples x genes, or an AnnData.
    labels
        A table about the samples or their patients, as a file or a DataFrame; or a Series of labels.
    label
        The column or annotation that holds the classes. By default it is `label`, if there is one.
    classes
        Keep only the samples of these classes.
    merge
        Other spellings of a class, each with the name that it should have: {"tumor": "tumour"}.
    patient
        The column of patient ids, or "none". By default it is any with a name such as patient or donor.
    probes
        A table that maps probes or transcripts to genes. Human Ensembl and Entrez gene ids need none.
    scale
        "log2", "linear", "counts", "normalised", "ln", "log10" or "ratios", if the values leave doubt.
    orientation
        "samples-in-rows" or "genes-in-rows", for a plain table that does not settle it.
    single_cell
        Keep the samples that ARCHS4 takes for single cells.
    encoder
        What `load_encoder` returns, to read the study with the probes that it was trained on.
    """
    options = StudyOptions.of(labels, label, classes, merge, patient, probes, scale, orientation, single_cell)
    return StudyReader(source, options, getattr(encoder, "frozen", encoder)).load()


def as_log2(data: Any, trained: Trained) -> Any:
    """The log2 values of an AnnData or a Study; anything else as it is."""
    if is_anndata(data):
        return StudyReader(data, StudyOptions(), trained).log2()
    return data.expression if isinstance(data, Study) else data


class StudyReader:
    """A study whose samples and annotations are settled, and whose values can be read in blocks.

    `columns` are annotations that the caller needs. If the study is `one_of_many`, the options may be meant
    for the others: it need not be in the table of labels, or have every class.
    """

    def __init__(
        self,
        source: Source,
        options: StudyOptions,
        trained: Trained | None = None,
        columns: Sequence[str] = (),
        one_of_many: bool = False,
    ) -> None:
        if isinstance(source, Study):  # read again, for other genes or classes
            table = source.annotations.assign(patient=source.patients)
            labels = table if options.labels is None else with_table(table, options.labels, ())
            source, options = (
                source.expression,
                replace(options, labels=labels.rename_axis("sample"), scale="log2"),
            )
        if "label" in columns and options.label not in (None, "label"):
            raise UserError(
                f"With --label {options.label}, the name 'label' stands for that column. To use the table's "
                "own column 'label' too, give it another name."
            )
        self.options, self._one_of_many = options, one_of_many
        patient = [] if options.patient in (None, NO_COLUMN) else [str(options.patient)]
        self._needed = list(dict.fromkeys([options.label or "label", *columns, *patient]))
        self.file = ExpressionFile(
            source,
            options.probes,
            options.orientation,
            *((trained.genes, trained.probes) if trained else ()),
            scale=options.scale,
            as_symbols=True,
            only_order=getattr(trained, "reference", None) is not None,
            # A column of the table of labels may well be named for a gene.
            annotations=[name for name in self._needed if options.labels is None or not is_symbol(name)],
            others=options.files,
        )
        self.path, self.name = self.file.path, study_id(self.file.path)
        self.annotations = self._annotations()
        self._rows = np.arange(len(self.annotations))
        self._require([*filter(None, [options.label]), *columns, *patient])
        self.n_single_cells = 0
        if self.file.is_single_cell is not None and not options.single_cell:
            self._leave_out_single_cells(self.file.is_single_cell)
        self._settle_labels()

    @property
    def samples(self) -> pd.Index:
        return self.annotations.index

    @property
    def labels(self) -> pd.Series:
        """Each sample's class, or ""; a study without any stops here."""
        if not self.has_labels:
            filled = self.annotations.columns[(self.annotations != "").any()]
            raise Unlabelled(
                f"{self.described_by} has no labels in a column '{self.options.label or 'label'}' (it has: "
                f"{examples(filled, 20) or 'no annotations'}). Name the column with --label, or give "
                "--labels a table with the columns sample and label."
            )
        return self.annotations["label"]

    @property
    def has_labels(self) -> bool:
        return "label" in self.annotations and bool((self.annotations["label"] != "").any())

    def keep(self, wanted: np.ndarray | pd.Series) -> None:
        """Leave out the other samples. They are then never read."""
        self._rows, self.annotations = self._rows[np.asarray(wanted)], self.annotations[np.asarray(wanted)]

    def blocks(self) -> Iterator[pd.DataFrame]:
        """The samples in log2, some at a time."""
        if not self._one_of_many:
            log.info("%s: %s.", self.path, CONVERSIONS[self.file.scale])
            if renamed := self.file.renamed:
                some = examples((f"{old} is {new}" for old, new in renamed.items()), 2)
                log.info("%s: %d ids became gene symbols (%s).", self.path, len(renamed), some)
        return self.file.log2_blocks(self._rows)

    def as_read(self) -> pd.DataFrame:
        """The samples with the values that the file has."""
        return self.file.read(self._rows)

    def log2(self) -> pd.DataFrame:
        blocks = list(self.blocks())
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks)

    def load(self) -> Study:
        expression = self.log2()
        return Study(
            expression,
            self.annotations,
            self.patients(expression),
            self.name,
            self.file.scale,
            self.file.probes,
            distinctive(self.annotations, self.options.patient),
        )

    def patients(self, log2: pd.DataFrame, for_splits: bool = True) -> pd.Series:
        """Within one study's file an id is one person, whatever its column `study` means."""
        table = (
            self.annotations
            if self.file.is_collection
            else self.annotations.drop(columns="study", errors="ignore")
        )
        return find_patients(log2, table, self.options.patient, for_splits)

    @property
    def described_by(self) -> Path:
        """The file to name in a message about the annotations."""
        return self.options.labels if isinstance(self.options.labels, Path) else self.path

    def _annotations(self) -> pd.DataFrame:
        table = with_names(self.file.annotations(self._needed), self._needed)
        try:
            if self.options.labels is not None:
                table = with_table(table, self.options.labels, self._needed)
        except NoRows:
            if not self._one_of_many:
                raise
        return with_names(table, ["patient", "study"])

    def _require(self, columns: Sequence[str]) -> None:
        for name in columns:
            if name not in self.annotations and self._one_of_many:
                self.annotations[name] = ""
            elif name not in self.annotations:
                error = Unlabelled if name == self.options.label else UserError
                raise error(
                    f"{self.described_by} has no column '{name}' (it has: "
                    f"{examples(self.annotations.columns, 30) or 'no annotations'}). Correct the name, or "
                    "give --labels a table that has it."
                )

    def _leave_out_single_cells(self, is_single_cell: np.ndarray) -> None:
        self.n_single_cells = int(is_single_cell.sum())
        advice = "ARCHS4 takes them for single cells; --single-cell keeps them."
        if is_single_cell.all():
            raise UserError(f"{self.path}: no sample is left. {advice}")
        if self.n_single_cells:
            log.info("%s: left out %s samples. %s", self.path, f"{self.n_single_cells:,}", advice)
        self.keep(~is_single_cell)

    def _settle_labels(self) -> None:
        options, source = self.options, str(self.described_by)
        if options.label:
            self.annotations = self.annotations.assign(label=self.annotations[options.label])
        if (options.classes or options.merge) and not self._one_of_many:
            require_named(self.labels, list(options.merge), "--merge", source)
        if self.has_labels:
            self.annotations = self.annotations.assign(label=one_spelling(self.labels, options.merge, source))
        if options.classes:
            if not self._one_of_many:
                require_named(self.labels, options.classes, "--classes", source)
            self.keep(
                in_classes(self.labels, options.classes)
                if self.has_labels
                else np.zeros(len(self._rows), bool)
            )
