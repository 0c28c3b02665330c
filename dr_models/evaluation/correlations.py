"""Comparing gene-gene correlations with those of held-out rows, on measured values alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dr_models.compendium.complete import complete_block
from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.networks.base import Network
from dr_models.numerics.correlation import (
    Differences,
    differences,
    factor_strips,
    gram_strips,
    streamed_strips,
)

_MOST_HELD = 2**27  # correlations of one part; more are held only if the rows themselves are larger


@dataclass(frozen=True)
class _Recomputed:
    """Strips of correlations that are made from the centred rows each time they are needed."""

    centred: Tensor

    def __iter__(self) -> Iterator[Tensor]:
        return factor_strips(self.centred.clone())


class PartCorrelations:
    """The correlations within one part, among the rows and genes in which nothing was filled in."""

    def __init__(self, matrix: SplitMatrix, part: Part, rows: np.ndarray, genes: np.ndarray) -> None:
        self._matrix, self._part, self._rows, self._genes = matrix, part, rows, genes
        self.is_complete = np.isin(matrix.indices(part), rows)

    @classmethod
    def by_part(cls, matrix: SplitMatrix, representative: bool = False) -> dict[Part, "PartCorrelations"]:
        """All on the same genes. Each computes its correlations when first asked, and then holds them."""
        parts = [part for part in Part if part != Part.EXCLUDED and len(matrix.indices(part))]
        complete, genes = complete_block(matrix, [matrix.indices(part) for part in parts], representative)
        return {part: cls(matrix, part, rows, genes) for part, rows in zip(parts, complete, strict=True)}

    @cached_property
    def _computed(self) -> tuple[Iterable[Tensor], Tensor]:
        """The upper triangle of the correlation matrix, in strips; and which genes vary."""
        matrix, genes = self._matrix, self._genes
        if len(self._rows) < 3 or len(genes) < 2:
            return [], torch.zeros(len(genes), dtype=torch.bool, device=matrix.device)
        is_whole = self._part == Part.TRAINING and not matrix.incomplete[matrix.training.indices].any()
        if is_whole and len(genes) == len(matrix.genes) and (gram := matrix.training_gram()) is not None:
            sums = torch.stack([matrix.rows(rows)[0].sum(0) for rows in matrix.blocks(self._rows)]).sum(0)
            return gram_strips(gram, sums, len(self._rows))
        columns = slice(None) if len(genes) == len(matrix.genes) else matrix.on_device(genes)
        if len(genes) ** 2 / 2 > max(_MOST_HELD, 2 * len(self._rows) * len(genes)):
            values = torch.cat([matrix.rows(rows)[0][:, columns] for rows in matrix.blocks(self._rows)])
            values -= values[0].clone()  # makes a constant gene exactly zero
            return _Recomputed(values.sub_(values.mean(0))), values.any(0)
        return streamed_strips(
            lambda: (matrix.rows(rows)[0][:, columns] for rows in matrix.blocks(self._rows))
        )

    def against_decoded(
        self, network: Network, latents: Tensor, noise: Tensor | None = None
    ) -> Differences | None:
        """`noise` is each gene's own, as a standard deviation. None if no pair can be compared."""
        strips, varies = self._computed
        if varies.sum() < 2:
            return None
        factor = _covariance_factor(network, latents)[:, self._genes]
        return differences(
            factor_strips(factor, 0.0 if noise is None else noise[self._genes]), strips, varies
        )

    def against(self, other: "PartCorrelations") -> Differences | None:
        def count() -> dict[str, np.ndarray]:
            (ours, varies), (theirs, varies_there) = self._computed, other._computed
            shared = varies & varies_there
            return {"counts": differences(ours, theirs, shared).counts} if shared.sum() >= 2 else {}

        found = self._matrix.cache.arrays("floor", (*self._matrix.key, self._part, other._part), count)
        return Differences(found["counts"]) if found else None

    def left_out(self) -> dict[str, list[str]]:
        names, varies = np.array(self._matrix.genes, dtype=object), self._computed[1].cpu().numpy()
        samples = self._matrix.survey.compendium.samples["sample"].iloc[self._matrix.indices(self._part)]
        return {
            "filled_samples": samples[~self.is_complete].tolist(),
            "filled_genes": np.delete(names, self._genes).tolist(),
            "constant_genes": names[self._genes[~varies]].tolist() if varies.any() else [],
        }


def _covariance_factor(network: Network, latents: Tensor) -> Tensor:
    """F, with F.T @ F the decoded genes' covariance, and no more rows than needed."""
    features = torch.cat([network.expand(block) for block in latents.split(4096)])
    features.sub_(features.mean(0)).div_(len(features) ** 0.5)
    if len(features) > features.shape[1]:
        features = torch.linalg.qr(features, mode="r").R
    return network.read_out(features).sub_(network.read_out(torch.zeros_like(features[:1])))
