"""Over-representation of gene sets at the two ends of every latent, all in a few sparse products."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.analysis.interpret.genesets import GeneSets
from dr_models.analysis.interpret.weights import ENDS
from dr_models.encoder.top_genes import standardised
from dr_models.numerics.fdr import benjamini_hochberg

# A latent may stand for a module of twenty genes or a programme of hundreds.
_DEPTHS = (25, 100, 400)
_GENES_SHOWN = 15
# A set names a latent only if it has this share of the weight of so many top genes.
FAIR_SHARE, TOP_GENES = 0.25, 25


@dataclass(frozen=True)
class Enrichment:
    """Arrays are latents x sets, and describe each pair's best test."""

    weights: pd.DataFrame
    sets: GeneSets
    end: np.ndarray  # positions in ENDS
    n_top: np.ndarray
    overlap: np.ndarray
    log_p: np.ndarray  # corrected for the choice of end and depth; the strongest p underflow

    def best_sets(self) -> pd.DataFrame:
        """Each latent's best set among those with a fair share. `fdr` allows for that choice."""
        log_p = np.where(self._shares() >= FAIR_SHARE, self.log_p, 0)
        rows, columns = np.arange(len(log_p)), log_p.argmin(1)
        p = np.minimum(np.exp(log_p[rows, columns]) * len(self.sets.names), 1)
        return self._describe(rows, columns, benjamini_hochberg(p))

    def discoveries(self, level: float) -> pd.DataFrame:
        """The pairs whose `fdr`, over all pairs, is at most `level`; by latent, the strongest first."""
        fdr = benjamini_hochberg(np.exp(self.log_p))
        rows, columns = np.nonzero(fdr <= level)
        order = np.lexsort((self.log_p[rows, columns], rows))
        rows, columns = rows[order], columns[order]
        return self._describe(rows, columns, fdr[rows, columns])

    def _shares(self) -> np.ndarray:
        """Each set's part of the squared weights of a latent's top genes, at the end where it is enriched."""
        z = standardised(self.weights).to_numpy()
        least = np.sort(np.abs(z), axis=1)[:, -min(TOP_GENES, z.shape[1]), None]
        squares = np.where(np.abs(z) >= least, z**2, 0)
        squares /= np.maximum(squares.sum(1, keepdims=True), 1e-300)
        return np.choose(self.end, [(self.sets.members @ (squares * side).T).T for side in (z > 0, z < 0)])

    def _describe(self, rows: np.ndarray, columns: np.ndarray, fdr: np.ndarray) -> pd.DataFrame:
        end, n_top, overlap = (array[rows, columns] for array in (self.end, self.n_top, self.overlap))
        values, genes, members = self.weights.to_numpy(), self.weights.columns.to_numpy(), self.sets.members

        def leading(row: int, column: int, end: int, count: int) -> str:
            inside = members.indices[members.indptr[column] : members.indptr[column + 1]]
            ranked = inside[np.argsort(values[row, inside] * (1 if end else -1), kind="stable")]
            return " ".join(genes[ranked[: min(count, _GENES_SHOWN)]])

        table = {
            "latent": self.weights.index[rows],
            "gene_set": self.sets.names[columns],
            "end": np.take(ENDS, end),
            "set_size": self.sets.sizes[columns],
            "n_top": n_top,
            "overlap": overlap,
            "fold": overlap * len(genes) / np.maximum(n_top * self.sets.sizes[columns], 1),
            "p": np.exp(self.log_p[rows, columns]),
            "fdr": fdr,
            "genes": list(map(leading, rows, columns, end, overlap)),
        }
        return pd.DataFrame(table)


def depths(n_genes: int) -> list[int]:
    """How many genes are taken from an end; never more than a quarter of all."""
    return sorted({min(depth, max(n_genes // 4, 1)) for depth in _DEPTHS})


def enrich(weights: pd.DataFrame, sets: GeneSets) -> Enrichment:
    """Exact one-sided Fisher tests against all the genes of `weights`, which is latents x genes."""
    n_genes, cuts = weights.shape[1], depths(weights.shape[1])
    shape = (len(weights), len(sets.names))
    best = np.full(shape, np.inf)
    ends, n_tops, overlaps = np.zeros((3, *shape), np.int32)
    for end, values in enumerate((-weights.to_numpy(), weights.to_numpy())):
        # Genes that tie with the first one left out are left out too, so their order decides nothing.
        for threshold in np.partition(values, cuts, axis=1)[:, cuts].T:
            top = values < threshold[:, None]
            n_top = top.sum(1, keepdims=True)
            overlap = (sets.members @ np.ascontiguousarray(top.T, np.int32)).T
            log_p = _log_tail(overlap, n_top[:, 0], sets.sizes, n_genes)
            better = log_p < best
            for kept, new in ((best, log_p), (ends, end), (n_tops, n_top), (overlaps, overlap)):
                np.copyto(kept, new, where=better)
    return Enrichment(weights, sets, ends, n_tops, overlaps, np.minimum(best + np.log(2 * len(cuts)), 0))


def _log_tail(overlap: np.ndarray, n_top: np.ndarray, sizes: np.ndarray, n_genes: int) -> np.ndarray:
    """The log chance of so large an overlap, looked up in one table for each distinct `n_top`."""
    from scipy.stats import hypergeom  # slow to import, and names need it only with gene sets

    distinct, columns = np.unique(sizes, return_inverse=True)
    log_p = np.empty(overlap.shape)
    for count in np.unique(n_top):
        masses = hypergeom.logpmf(np.arange(count, -1, -1)[:, None], n_genes, distinct, count)
        tails = np.logaddexp.accumulate(masses)[::-1]
        log_p[n_top == count] = tails[overlap[n_top == count], columns]
    return log_p
