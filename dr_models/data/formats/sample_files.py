"""A study that lies in one file for each sample."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from dr_models.data import text
from dr_models.data.formats import delimited, quantifiers
from dr_models.data.formats.detect import read_matrix
from dr_models.data.formats.grid import GENES_IN_ROWS, Hints
from dr_models.data.formats.matrix import Matrix, stack
from dr_models.data.genes import gene_keys
from dr_models.errors import UserError, examples
from dr_models.storage.files import format_suffix

log = logging.getLogger(__name__)

_TEXT = (".tsv", ".txt", ".csv", ".tab", ".out", ".sf", ".results", ".count", ".counts")
_DESCRIPTION = re.compile(
    r"(?i)sample|label|meta|manifest|readme|annotation|clinical|t(x2gene|2g)|summary|log|coldata|design|target"
    r"|pheno|group|condition"
)
_SHARED_GENES = 0.9  # of the first file's, and of its own, that every file must have


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([path.absolute().parent for path in paths]))


def holds_one_sample(path: Path) -> bool:
    """Whether the first lines are those of a text file with one sample's values."""
    if not _has_ending(path) and format_suffix(path) not in _TEXT:
        return False
    try:
        return len(delimited.read_first_rows(path).oriented(Hints(GENES_IN_ROWS)).samples) == 1
    except UserError:
        return False


def list_folder(folder: Path, known: Collection[Path] = ()) -> list[Path]:
    """The samples' files in a folder and those below it, but for those that are `known` to be none."""
    skipped = {path.resolve() for path in known}
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not _is_hidden(path, folder) and path.resolve() not in skipped
    ]
    # Some quantifiers write one result for genes and one for transcripts.
    results: dict[tuple[Path, str], Path] = {}
    for path in sorted(filter(_has_ending, files), key=quantifiers.preference):
        results.setdefault((path.parent, quantifiers.sample_name(path)), path)
    # A folder that is one sample's holds much else beside its result.
    theirs = {parent for parent, name in results if name == parent.absolute().name}
    others = [
        path
        for path in files
        if format_suffix(path) in _TEXT and not _has_ending(path) and path.parent not in theirs
    ]
    sizes = [path.stat().st_size for path in results.values() or others]
    passed_over = [
        path
        for path in others
        if (results and not holds_one_sample(path))
        or (_DESCRIPTION.search(path.name) and not 0.5 < path.stat().st_size / max(np.median(sizes), 1) < 2)
    ]
    if passed_over:
        log.info(
            "%s: these files are taken for no samples: %s.",
            folder,
            examples(path.name for path in passed_over),
        )
    tables = sorted({*results.values(), *others} - set(passed_over))
    if not tables:
        raise UserError(
            f"{folder} is a folder with no sample's file in it. Give an expression file, or a folder of "
            "files from RSEM, Salmon, kallisto, STAR, HTSeq or GDC."
        )
    return tables


def _has_ending(path: Path) -> bool:
    return bool(quantifiers.file_ending(path))


def _is_hidden(path: Path, folder: Path) -> bool:
    return any(
        part.startswith(".") or part in ("aux_info", "logs") for part in path.relative_to(folder).parts
    )


def read_sample_files(paths: Sequence[Path], hints: Hints) -> Matrix:
    """One matrix with the first file's genes."""
    first = _read_one(paths[0], hints)
    names, scales = [], set()

    def rows() -> Iterator[np.ndarray]:
        for path in tqdm(paths, "Reading", unit="file", disable=None, leave=False, delay=1):
            matrix = first if path is paths[0] else _read_one(path, hints)
            names.append(matrix.samples[0])
            scales.add(matrix.scale)
            yield _in_order(matrix, first.genes, path, paths[0])

    values = stack(rows(), len(first.genes))
    samples = pd.Index(_distinct(names, paths), dtype=object)
    scale = first.scale if len(scales) == 1 else "auto"
    return Matrix(samples, first.genes, values.__getitem__, aliases=first.aliases, scale=scale)


def _read_one(path: Path, hints: Hints) -> Matrix:
    matrix = read_matrix(path, Hints(hints.orientation or GENES_IN_ROWS, hints.genes))
    if len(matrix.samples) != 1:
        raise UserError(
            f"{path} holds {len(matrix.samples)} samples ({examples(matrix.samples, 3)}), and a list or "
            "folder is a study of one sample a file. Name just those files; `dr-models prepare` joins "
            "whole studies."
        )
    return matrix


def _in_order(matrix: Matrix, genes: pd.Index, path: Path, first: Path) -> np.ndarray:
    values = matrix.read(slice(0, 1))
    if matrix.genes.equals(genes):
        return values
    own, wanted = (pd.Index(text.made_unique(gene_keys(ids))) for ids in (matrix.genes, genes))
    columns = own.get_indexer(wanted)
    n_shared = np.count_nonzero(columns >= 0)
    if n_shared < _SHARED_GENES * max(len(own), len(wanted)):
        raise UserError(
            f"{path} has {len(own):,} genes ({examples(matrix.genes, 2)}) and {first} has {len(wanted):,} "
            f"({examples(genes, 2)}), of which {n_shared:,} are in both. One of them is cut short, or they "
            "were not counted against the same annotation."
        )
    if n_shared < max(len(own), len(wanted)):
        log.warning("%s and %s differ in some genes; the study has those of the second.", path, first)
    return np.where(columns >= 0, values[:, columns], np.nan)


def _distinct(names: list[str], paths: Sequence[Path]) -> list[str]:
    """Files that give their samples the same name are told apart by their own names, or their folders'."""
    folders = (
        [path.absolute().parents[up].name for path in paths]
        for up in range(len(paths[0].absolute().parents) - 1)
    )
    for choice in chain([names, list(map(quantifiers.sample_name, paths))], islice(folders, 3)):
        if len(set(choice)) == len(choice):
            return choice
    repeated = Counter(names).most_common(1)[0][0]
    files = (path for path, name in zip(paths, names, strict=True) if name == repeated)
    raise UserError(f"Several files hold the sample {repeated}: {examples(files)}. Give one of them.")
