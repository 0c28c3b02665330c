"""Whitening, with genes as the observations."""

import hashlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from dr_models.errors import UserError
from dr_models.numerics.ica.store import load_tensors, save_tensors
from dr_models.numerics.pca import PrincipalAxes, Rows, orthonormalised
from dr_models.numerics.ranks import Ranks

log = logging.getLogger(__name__)

_PROBED_ROWS = 64

FindAxes = Callable[[Rows, int | float, Ranks], PrincipalAxes]


@dataclass(frozen=True)
class SampleCentred:
    """Rows in float32, each less its own mean."""

    rows: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def __getitem__(self, rows: slice, /) -> torch.Tensor:
        block = self.rows[rows]
        block = block - block.mean(1, keepdim=True)
        if not block.sum().isfinite():
            raise UserError("The data for ICA hold NaN or infinite values. Fill or drop them first.")
        return block.float()


def whiten(
    rows: Rows, n_components: int | float, ranks: Ranks, folder: Path | None, find_axes: FindAxes
) -> PrincipalAxes:
    """Axes over the genes with zero mean, orthonormal to float32's precision and the same on every rank.

    Saved runs mean something only with the very same axes, so those are kept in `folder` too.
    """
    if min(rows.shape) < 2:
        raise UserError(f"ICA needs at least 2 samples and 2 genes, not {rows.shape[0]} and {rows.shape[1]}.")
    if folder is None:
        return _compute(rows, n_components, ranks, find_axes)
    path, key, device = folder / "whitening.safetensors", f"{_digest(rows)} {n_components}", rows[:1].device
    saved = load_tensors(path, key)
    if not ranks.sum(torch.tensor(int(saved is None), device=device)) and saved:
        return PrincipalAxes(saved["axes"].to(device), saved["variances"].to(device), float(saved["total"]))
    found = _compute(rows, n_components, ranks, find_axes)
    if ranks.rank == 0:
        total = torch.tensor(found.total_variance, dtype=torch.float64)
        save_tensors(path, {"axes": found.axes, "variances": found.variances, "total": total}, key)
    return found


def _compute(rows: Rows, n_components: int | float, ranks: Ranks, find_axes: FindAxes) -> PrincipalAxes:
    found = find_axes(SampleCentred(rows), n_components, ranks).leading(n_components)
    # What is left of rows that differ only by their mean is rounding error.
    noise = 1e-12 * float(torch.linalg.vector_norm(rows[:_PROBED_ROWS], dim=1).max()) ** 2
    rank = min(int((found.variances > noise).sum()), rows.shape[1] - 1)
    if rank == 0:
        raise UserError(
            "ICA found no variation: the samples are all the same, or differ only by a constant. "
            "Check that the input is samples x genes and holds different samples."
        )
    if isinstance(n_components, int) and rank < n_components:
        log.warning("n_components is %d, but the data have only rank %d, which is used.", n_components, rank)
    axes = found.axes[:rank].to(rows[:1].device, torch.float32)
    axes = orthonormalised(axes - axes.mean(1, keepdim=True))  # the stopping test magnifies any obliqueness
    return PrincipalAxes(ranks.broadcast(axes), found.variances[:rank].to(axes), found.total_variance)


def _digest(rows: Rows) -> str:
    """Of the shape and some evenly spaced rows. After centring, a change anywhere shows in every row."""
    digest = hashlib.sha256(str(tuple(rows.shape)).encode())
    for row in range(0, rows.shape[0], math.ceil(rows.shape[0] / _PROBED_ROWS)):
        digest.update(rows[row : row + 1].cpu().numpy().tobytes())
    return digest.hexdigest()
