"""Consensus ICA from end to end: whiten once, run ICA many times, keep what most runs agree on."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from dr_models.errors import UserError
from dr_models.numerics import pca
from dr_models.numerics.ica.consensus import credible_directions
from dr_models.numerics.ica.passes import contrasts
from dr_models.numerics.ica.runs import RunRecord, stream_runs
from dr_models.numerics.ica.settings import IcaSettings
from dr_models.numerics.ica.whitening import FindAxes, whiten
from dr_models.numerics.ranks import ALONE, Ranks

log = logging.getLogger(__name__)

_CONTRAST_NOISE = 0.08  # standard deviation of a Gaussian's log cosh, given its variance
_SINGLE_GENE = 0.5  # share of a component's sum of squares


class NoCredibleComponent(UserError):
    """The runs agree on nothing."""


@dataclass(frozen=True)
class IcaResult:
    """Credible components, most credible first and then by the variance they span."""

    components: torch.Tensor  # components x genes; mean 0, variance 1, the heavier tail positive
    credibility: torch.Tensor  # the share of runs that found each
    unmixing: torch.Tensor  # components x genes: activities = row @ unmixing.T, by least squares
    runs: list[RunRecord]
    n_whitened: int
    whitened_variance: float  # share of the sample-centred variance that the whitening kept
    explained_variance: float  # share of it that the credible components reconstruct
    n_single_gene: int  # components with more than half of their sum of squares on one gene


def consensus_ica(
    rows: pca.Rows,
    settings: IcaSettings,
    *,
    ranks: Ranks = ALONE,
    run_folder: Path | None = None,
    after_run: Callable[[RunRecord], None] | None = None,
    principal_axes: FindAxes = pca.principal_axes,
) -> IcaResult:
    """Find components over the genes of `rows`: samples x genes, each gene centred or standardised.

    `run_folder` keeps the whitening and each finished run, and a later call takes them up again.
    `after_run` sees every run, saved ones too, in order and on every rank, so ranks can agree in it
    to stop by raising. `principal_axes` is given the sample-centred rows and may answer from a cache.
    """
    whitening = whiten(rows, settings.n_components, ranks, run_folder, principal_axes)
    white = whitening.axes * rows.shape[1] ** 0.5
    rotations, records = [], []
    with closing(stream_runs(white, settings, ranks, run_folder)) as runs:
        for rotation, record in runs:
            records.append(record)
            if record.converged:
                rotations.append(rotation)
            if after_run:
                after_run(record)
    _check_convergence(len(rotations), settings)
    directions, credibility = credible_directions(rotations, settings.n_runs)
    if not len(directions):
        raise NoCredibleComponent(
            f"No component is credible: none of the {len(white)} was found by more than half of the "
            f"{settings.n_runs} runs. The data may be Gaussian noise; if not, lower n_components."
        )
    _warn_if_gaussian(directions, white)
    result = _describe(directions, credibility, whitening, records)
    if 2 * result.n_single_gene > len(directions):
        log.warning(
            "%d of the %d credible components are a single gene each, as happens even in noise when "
            "there are too many components for the genes. Lower n_components.",
            result.n_single_gene,
            len(directions),
        )
    return result


def _check_convergence(n_converged: int, settings: IcaSettings) -> None:
    if n_converged == settings.n_runs:
        return
    problem = (
        f"{settings.n_runs - n_converged} of {settings.n_runs} ICA runs did not converge in "
        f"max_iter={settings.max_iter} iterations, even from a new start"
    )
    advice = "Raise max_iter or lower n_components" + (
        ", or use solver=lbfgs: on nearly Gaussian sources FastICA never settles."
        if settings.solver == "fastica"
        else "."
    )
    if 2 * n_converged <= settings.n_runs:
        raise NoCredibleComponent(f"No component is credible: {problem}. {advice}")
    log.warning("%s, and count as having found nothing. %s", problem, advice)


def _warn_if_gaussian(directions: torch.Tensor, white: torch.Tensor) -> None:
    """In few dimensions, runs agree even on the accidents of a Gaussian sample."""
    size, n_genes = white.shape
    by_chance = _CONTRAST_NOISE / n_genes**0.5 * (3 + 2 * size**0.5)
    if contrasts(directions, white).max() < by_chance:
        log.warning(
            "No ICA component is further from Gaussian than chance would make it over %d genes. "
            "The runs agree, but on what may be noise: use PCA for these data.",
            n_genes,
        )


def _describe(
    directions: torch.Tensor, credibility: torch.Tensor, whitening: pca.PrincipalAxes, runs: list[RunRecord]
) -> IcaResult:
    n_genes = whitening.axes.shape[1]
    shares = whitening.variances.double() / whitening.total_variance
    order = (directions.double().square() @ shares).argsort(descending=True, stable=True)
    order = order[credibility[order].argsort(descending=True, stable=True)]
    directions = directions[order].double()
    # The axes are orthonormal, so least squares can be solved among the directions.
    dual = torch.linalg.pinv(directions @ directions.T, rtol=1e-6, hermitian=True) @ directions
    components = directions.to(whitening.axes) @ whitening.axes
    signs = torch.where(components.pow(3).sum(1, keepdim=True) < 0, -1, 1)
    return IcaResult(
        components=components * signs * n_genes**0.5,
        credibility=credibility[order],
        unmixing=dual.to(whitening.axes) @ whitening.axes * signs / n_genes**0.5,
        runs=runs,
        n_whitened=len(shares),
        whitened_variance=min(float(shares.sum()), 1.0),
        explained_variance=min(float((dual * directions).sum(0) @ shares), 1.0),
        n_single_gene=int((components.square().amax(1) > _SINGLE_GENE).sum()),
    )
