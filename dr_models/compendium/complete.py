"""Finding rows and genes among which nothing was filled in."""

from collections.abc import Sequence

import numpy as np

from dr_models.compendium.matrix import SplitMatrix

_LEAST_ROWS, _LEAST_GENES = 20, 100
_REPRESENTATIVE_POWER = 20  # losing 3% of the rows is then as bad as losing half of the genes


def complete_block(
    matrix: SplitMatrix, row_sets: Sequence[np.ndarray], representative: bool = False
) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows of each set, and the genes, that leave most measured values to the set that fares worst.

    Filled rows are mostly whole studies, and without them the rest is another population. Where that
    matters, ask for `representative` rows, and genes give way instead. If the holes leave too little
    to estimate correlations from, no rows are given.
    """
    rows = np.concatenate(row_sets)
    if not matrix.incomplete[rows].any():
        return list(row_sets), np.arange(len(matrix.genes))
    order = np.argsort(-matrix.n_measured[rows], kind="stable")
    bits = np.concatenate(
        [np.packbits(matrix.measured(block), axis=1) for block in matrix.blocks(rows[order])]
    )
    shared = np.bitwise_and.accumulate(bits)
    set_of_row = np.repeat(np.arange(len(row_sets)), [len(each) for each in row_sets])[order]
    shares = [(set_of_row == number).cumsum() / len(each) for number, each in enumerate(row_sets)]
    worth = np.min(shares, axis=0) ** (_REPRESENTATIVE_POWER if representative else 1)
    n_genes = np.bitwise_count(shared).sum(1)
    genes = shared[np.argmax(worth * n_genes * (n_genes >= min(_LEAST_GENES, len(matrix.genes) // 2)))]
    complete = rows[order][(bits & genes == genes).all(1)]
    kept = [np.intersect1d(each, complete) for each in row_sets]
    enough = (
        len(some) >= min(_LEAST_ROWS, len(each) // 2) for some, each in zip(kept, row_sets, strict=True)
    )
    return kept if all(enough) else [each[:0] for each in kept], np.flatnonzero(np.unpackbits(genes))
