"""The standardised, filled rows of a split compendium, and what models share about them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dr_models.compendium.scaling import fit_scaler
from dr_models.compendium.splits import Part, holds_out_studies
from dr_models.compendium.survey import Survey
from dr_models.data.coverage import check_coverage
from dr_models.data.genes import align_genes
from dr_models.errors import examples
from dr_models.numerics.fill import infer_factors
from dr_models.numerics.pca import PrincipalAxes, Rows, gram_matrix, principal_axes
from dr_models.numerics.quantiles import fit_reference, to_reference
from dr_models.numerics.ranks import ALONE, Ranks
from dr_models.numerics.scaler import Scaler
from dr_models.storage.cache import Cache, digest, save_blocks

log = logging.getLogger(__name__)

_BLOCK_VALUES = 2**24
_SOME_ROWS = 4096
_FEW_AXES, _MANY_AXES = 640, 2048  # one PCA serves every model up to such a size


@dataclass(frozen=True)
class GeneScaling:
    """The genes that a network takes, and how they are standardised. Its weights depend on both."""

    genes: list[str]
    scaler: Scaler

    def matches(self, other: "GeneScaling") -> bool:
        """Up to rounding. Any other training rows give other means."""
        ours, theirs = (torch.stack([each.scaler.mean, each.scaler.scale]).cpu() for each in (self, other))
        return self.genes == other.genes and torch.allclose(ours, theirs, rtol=0, atol=1e-4)


class SplitMatrix:
    """A split compendium's rows on `device`: from a copy there after `hold`, else from the memory map."""

    def __init__(
        self,
        survey: Survey,
        parts: np.ndarray,
        cache: Cache,
        device: torch.device,
        inherited: GeneScaling | None = None,
        quantiles: bool = False,
    ) -> None:
        self.survey, self.parts, self.cache, self.device = survey, parts, cache, device
        self._held: tuple[Tensor, Tensor | None] | None = None
        self.key: tuple[object, ...] = (survey.digests, parts, device.type)
        self._normalised: np.ndarray | None = None
        if inherited:
            self.genes = inherited.genes
            self._columns = _find_columns(survey.compendium.genes, inherited.genes)
            scaling = {name: tensor.cpu() for name, tensor in inherited.scaler.state_dict().items()}
            if "reference" in scaling:
                self._normalise(scaling["reference"].numpy())
        else:
            self._columns = self._trainable_columns()
            self.genes = survey.compendium.genes[
                slice(None) if self._columns is None else self._columns
            ].tolist()
            reference = cache.arrays("reference", self.key, self._fit_reference) if quantiles else {}
            if reference:
                self._normalise(reference["reference"])
            fitted = cache.arrays("scaling", self.key, self._fit_scaling) | reference
            scaling = {name: torch.tensor(array) for name, array in fitted.items()}
        self.key += (digest(self.genes, *(scaling[name].numpy() for name in sorted(scaling))),)
        self.scaler = Scaler(**scaling).to(device)
        self.scaling = GeneScaling(self.genes, self.scaler)
        self.n_measured = np.full(len(parts), len(self.genes))
        if survey.measured is not None or (self._columns is not None and (self._columns < 0).any()):
            filling = cache.arrays("filling", self.key, self._fit_filling)
            self.n_measured = np.array(filling["n_measured"])
            self._factors = torch.tensor(filling["factors"], device=device)
        self.incomplete = self.n_measured < len(self.genes)

    def indices(self, part: Part) -> np.ndarray:
        return np.flatnonzero(self.parts == part)

    def some_training_rows(self) -> np.ndarray:
        """Few enough to hold at once, and enough for a gene's noise."""
        training = self.indices(Part.TRAINING)
        return training[:: -(-len(training) // _SOME_ROWS)]

    def validation_rows(self) -> np.ndarray:
        """A final fit holds nothing out, and follows its progress on training rows."""
        return rows if len(rows := self.indices(Part.VALIDATION)) else self.some_training_rows()

    @cached_property
    def studies(self) -> np.ndarray:
        """Each row's study, as a number."""
        return self.survey.compendium.samples["study"].factorize()[0]

    @cached_property
    def split(self) -> str:
        """What is held out: "study", "sample", or "none" in a final fit."""
        if not np.isin(self.parts, (Part.VALIDATION, Part.TEST)).any():
            return "none"
        return "study" if holds_out_studies(self.parts, self.studies) else "sample"

    def rows(self, indices: np.ndarray, places: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Standardised, filled rows, and which values were measured (None if all were).

        `places` are the same indices on the device, if the caller has them there.
        """
        whole = not self.incomplete[indices].any()
        if self._held:
            values, measured = self._held
            places = self.on_device(indices) if places is None else places
            return values.index_select(0, places), None if whole or measured is None else measured[places]
        values = self._log2(indices).sub_(self.scaler.mean).div_(self.scaler.scale)
        if whole:
            return values, None
        measured = self.on_device(self.measured(indices))
        factors = self._factors[self.on_device(indices) if places is None else places]
        return values.where(measured, factors @ self.scaler.loadings), measured

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def measured(self, indices: np.ndarray) -> np.ndarray:
        n_stored = self.survey.compendium.shape[1]
        if self.survey.measured is None:
            stored = np.ones((len(indices), n_stored), bool)
        else:
            stored = np.unpackbits(self.survey.measured[indices], axis=1, count=n_stored).view(bool)
        return stored if self._columns is None else stored[:, self._columns] & (self._columns >= 0)

    def blocks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """The indices in pieces whose rows take little memory."""
        step = max(_BLOCK_VALUES // self.survey.compendium.shape[1], 1)
        return (indices[start : start + step] for start in range(0, len(indices), step))

    def log2(self, indices: np.ndarray) -> Tensor:
        """Rows before standardising, with NaN for what was not measured."""
        values = self._log2(indices)
        if self.survey.measured is None and self._columns is None:
            return values
        return values.masked_fill_(self.on_device(~self.measured(indices)), torch.nan)

    @property
    def n_bytes(self) -> int:
        return len(self.parts) * len(self.genes) * (5 if self.incomplete.any() else 4)

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def hold(self) -> None:
        """Keep a copy of all rows on the device."""
        values = torch.empty(len(self.parts), len(self.genes), device=self.device)
        measured = torch.ones_like(values, dtype=torch.bool) if self.incomplete.any() else None
        for block in self.blocks(np.arange(len(self.parts))):
            rows = slice(block[0], block[-1] + 1)
            values[rows], known = self.rows(block)
            if measured is not None and known is not None:
                measured[rows] = known
        self._held = values, measured

    @cached_property
    def training(self) -> "PartRows":
        return PartRows(self, self.indices(Part.TRAINING))

    def principal_axes(self, n_axes: int) -> PrincipalAxes:
        """Of the training rows; fewer where their rank is lower."""
        n_rows, n_genes = self.training.shape
        # Only with many more genes than rows do further axes cost much beside the Gram matrix.
        size = _FEW_AXES if n_axes <= _FEW_AXES < n_rows < n_genes / 2 else max(n_axes, _MANY_AXES)
        return self.cached_axes("pca", self.training, size, keep=n_axes)

    def training_gram(self) -> Tensor | None:
        """The genes' Gram matrix, for the PCA and the floor of R-difference95th; None if rows are fewer."""
        if self.training.shape[0] <= len(self.genes):
            return None
        found = self.cache.arrays(
            "gram", self.key, lambda: {"gram": gram_matrix(self.training, ALONE).cpu().numpy()}
        )
        return torch.tensor(found["gram"], device=self.device)

    def cached_axes(
        self, name: str, rows: Rows, size: int | float, keep: int | float, ranks: Ranks = ALONE
    ) -> PrincipalAxes:
        """The first `keep` of the axes that `rows`, known to the cache as `name`, have at this `size`."""

        @cache
        def compute() -> dict[str, np.ndarray]:
            log.info("Computing the principal axes of %d x %d training values.", *rows.shape)
            pca = principal_axes(rows, size, ranks, self.training_gram() if rows is self.training else None)
            arrays = {"axes": pca.axes.cpu().numpy(), "variances": pca.variances.cpu().numpy()}
            return arrays | {"total": np.array([pca.total_variance])}

        key = (*self.key, size)
        if ranks.size > 1 and ranks.sum(torch.tensor(int(not self.cache.has(name, key)), device=self.device)):
            compute()  # together, and so outside the cache's lock
        found = self.cache.arrays(name, key, compute)
        variances, total = torch.tensor(found["variances"]), float(found["total"][0])
        count = len(PrincipalAxes(variances, variances, total).leading(keep).variances)
        return PrincipalAxes(
            torch.tensor(found["axes"][:count], device=self.device), variances[:count].to(self.device), total
        )

    def scores(self, axes: Tensor) -> np.ndarray:
        """Every row on orthonormal axes, and in one more column its sum of squares outside them."""

        def project(block: np.ndarray) -> np.ndarray:
            values = self.rows(block)[0]
            scores = values @ axes.to(self.device).T
            outside = values.square().sum(1, dtype=torch.float64) - scores.square().sum(
                1, dtype=torch.float64
            )
            return torch.cat([scores, outside.clamp_min(0).float()[:, None]], dim=1).cpu().numpy()

        def fill(folder: Path) -> None:
            blocks = map(project, self.blocks(np.arange(len(self.parts))))
            save_blocks(folder / "scores.npy", (len(self.parts), len(axes) + 1), blocks)

        folder = self.cache.folder("scores", (*self.key, axes.cpu().numpy()), fill)
        return np.load(folder / "scores.npy", mmap_mode="r")

    def _log2(self, indices: np.ndarray) -> Tensor:
        if self._normalised is not None:
            return self.on_device(np.asarray(self._normalised).take(indices, axis=0))
        values = np.asarray(self.survey.values).take(indices, axis=0)
        return self.on_device(values if self._columns is None else values[:, self._columns])

    def _trainable_columns(self) -> np.ndarray | None:
        """The genes that some training row has measured; None for all."""
        if self.survey.measured is None:
            return None
        bits = np.bitwise_or.reduce(
            self.survey.measured, axis=0, where=(self.parts == Part.TRAINING)[:, None]
        )
        genes = self.survey.compendium.genes
        known = np.unpackbits(bits, count=len(genes)).view(bool)
        if known.all():
            return None
        log.warning(
            "Left out %d genes that no training sample measures: %s.", (~known).sum(), examples(genes[~known])
        )
        return np.flatnonzero(known)

    def _fit_reference(self) -> dict[str, np.ndarray]:
        blocks = (self.log2(block).cpu().numpy() for block in self.blocks(self.some_training_rows()))
        return {"reference": fit_reference(blocks)}

    def _normalise(self, reference: np.ndarray) -> None:
        """From here on, read a cached copy of the rows that has the reference's quantiles."""

        def fill(folder: Path) -> None:
            rows = (self.log2(block).cpu().numpy() for block in self.blocks(np.arange(len(self.parts))))
            blocks = (to_reference(block, reference) for block in rows)
            save_blocks(folder / "values.npy", (len(self.parts), len(self.genes)), blocks)

        folder = self.cache.folder("quantiles", (self.survey.digests, self.genes, reference), fill)
        self._normalised = np.load(folder / "values.npy", mmap_mode="r")
        self.key += ("quantiles",)

    def _fit_scaling(self) -> dict[str, np.ndarray]:
        blocks = map(self.log2, self.blocks(self.indices(Part.TRAINING)))
        scaler = fit_scaler(blocks, self.log2(self.some_training_rows()))
        return {name: tensor.cpu().numpy() for name, tensor in scaler.state_dict().items()}

    def _fit_filling(self) -> dict[str, np.ndarray]:
        everyone = np.arange(len(self.parts))
        n_measured = np.concatenate([self.measured(block).sum(1) for block in self.blocks(everyone)])
        factors = np.zeros((len(everyone), len(self.scaler.loadings)), np.float32)
        for block in self.blocks(everyone[n_measured < len(self.genes)]):
            rows = self.scaler(self.log2(block))
            factors[block] = infer_factors(rows, self.scaler.loadings, self.scaler.noise).cpu().numpy()
        return {"n_measured": n_measured, "factors": factors}


@dataclass(frozen=True)
class PartRows:
    """Some rows of a SplitMatrix, as the streamed numerics take them; `weights` multiply the genes."""

    matrix: SplitMatrix
    indices: np.ndarray
    weights: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indices), len(self.matrix.genes)

    def __getitem__(self, rows: slice, /) -> Tensor:
        values = self.matrix.rows(self.indices[rows])[0]
        return values if self.weights is None else values.mul_(self.weights)


def _find_columns(stored: np.ndarray, wanted: list[str]) -> np.ndarray | None:
    """Where the compendium has each wanted gene, -1 if nowhere; None if it has just those, in order."""
    if stored.tolist() == wanted:
        return None
    places = pd.DataFrame([np.arange(len(stored))], columns=stored)
    columns = np.nan_to_num(align_genes(places, wanted)[0], nan=-1).astype(int)
    check_coverage(columns >= 0, wanted, stored)
    return columns
