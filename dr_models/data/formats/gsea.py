"""The Broad Institute's GCT matrices and CLS class files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dr_models.data import text
from dr_models.data.formats.delimited import read_delimited
from dr_models.data.formats.grid import GENES_IN_ROWS, Hints
from dr_models.data.formats.matrix import Matrix
from dr_models.errors import UserError


def read_gct(path: Path, hints: Hints) -> Matrix:
    """Read version 1.2, or 1.3 with its rows of sample annotations."""
    with text.open_text(path) as file:
        lines = (line for line in text.limited_lines(path, file) if line.strip())
        _version, sizes, header = next(lines), next(lines, ""), next(lines, "")
        numbers = [
            int(word) for word in sizes.replace(",", " ").replace(";", " ").split() if word.isdecimal()
        ]
        if len(numbers) not in (2, 4):
            raise UserError(f"{path}: a GCT file's second line must give the numbers of genes and samples.")
        n_genes, n_samples, n_gene_fields, n_sample_fields = (*numbers, 1, 0)[:4]
        fields = [line for _, line in zip(range(n_sample_fields), lines, strict=False)]
        grid = read_delimited(path, file, [header], n_text=1 + n_gene_fields)
    if grid.values.shape != (n_genes, n_samples):
        raise UserError(
            f"{path} announces {n_genes} genes and {n_samples} samples, but holds {len(grid.values)} and "
            f"{len(grid.columns)}. Copy it again, or correct its second line."
        )
    matrix = grid.oriented(replace(hints, orientation=GENES_IN_ROWS))
    for row in text.split(fields, "\t"):
        cells = dict(zip(grid.columns, row[1 + n_gene_fields :], strict=False))
        matrix.annotations[row[0]] = np.array([cells.get(name, "") for name in matrix.samples], object)
    return matrix


def read_cls(path: Path) -> list[str]:
    """The class of each sample, in the order of the expression file's columns."""
    with text.open_text(path) as file:
        lines = [
            words for line in text.limited_lines(path, file) if (words := line.replace("#", " ").split())
        ]
    if len(lines) >= 3 and lines[0] == ["numeric"]:
        return lines[2]
    labels = [word for line in lines[2:] for word in line]
    if not labels or lines[0][0] != str(len(labels)):
        raise UserError(
            f"{path} is not a whole CLS file. It needs a line with the numbers of samples and classes, a "
            "line of class names, and a label for each sample."
        )
    names, used = lines[1], list(dict.fromkeys(labels))
    if set(used) <= set(names):
        return labels
    numbered = {str(number): name for number, name in enumerate(names)}
    if set(used) <= set(numbered):
        return [numbered[label] for label in labels]
    if len(used) != len(names):
        raise UserError(f"{path} names {len(names)} classes but uses {len(used)} labels. Make them agree.")
    return [names[used.index(label)] for label in labels]
