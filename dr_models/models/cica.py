"""Consensus ICA as an encoder."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from tqdm import tqdm

from dr_models import checks
from dr_models.compendium.matrix import PartRows, SplitMatrix
from dr_models.errors import UserError
from dr_models.models.base import FOR_PCA
from dr_models.models.direct import DirectModel
from dr_models.networks.base import Network
from dr_models.numerics.ica import IcaResult, IcaSettings, RunRecord, consensus_ica
from dr_models.numerics.ica.runs import values_needed
from dr_models.numerics.ica.scaling import SCALINGS, with_scaling
from dr_models.numerics.pca import PrincipalAxes, Rows
from dr_models.numerics.ranks import Ranks

FEW_AXES, MANY_AXES = 640, 4096  # one whitening serves every trial up to such a size
_SMALL_SIDE = 6000  # below it, a share of the variance seldom needs many axes, and a second try is cheap


class ConsensusICAModel(DirectModel):
    """Consensus ICA as a LightningModule. The latents are the credible components and the sample's mean.

    Parameters
    ----------
    n_components : int or float
        Of each run: a count, or a share of the variance (1.0 for all of it).
    n_runs : int
        A component is credible if more than half of the runs find it.
    standardize : bool or "auto"
        False only centres the genes. "auto" does so in a small study whose runs then agree on much more.
    solver : {"lbfgs", "fastica"}
        The latter is the plain fixed-point iteration.
    max_iter, tol : int, float
        The most passes over the data in a run, and the tolerance of FastICA's stopping test.
    """

    FREE_ON_RESUME = frozenset({"n_runs"})

    def __init__(
        self,
        n_components: int | float = IcaSettings.n_components,
        n_runs: int = IcaSettings.n_runs,
        standardize: bool | str = "auto",
        solver: str = IcaSettings.solver,
        max_iter: int = IcaSettings.max_iter,
        tol: float = IcaSettings.tol,
    ) -> None:
        super().__init__()
        self.standardize = checks.choice("model.standardize", standardize, SCALINGS)
        try:
            self.settings = IcaSettings(n_components, n_runs, solver=solver, max_iter=max_iter, tol=tol)
        except UserError as error:
            raise UserError(f"model.{error}") from error

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        """The largest that it is likely to be; how many components are credible shows only at the end."""
        size = self.settings.n_components
        return {
            "name": "mixture",
            "n_genes": n_genes,
            "n_latent": min(size if type(size) is int else MANY_AXES, rank) + 1,
        }

    def memory_needs(self, network: Network, n_training: int, n_genes: int) -> dict[str, int]:
        """The runs take over the PCA's memory. How many components a share means shows only later."""
        needs = super().memory_needs(network, n_training, n_genes)
        if isinstance(self.settings.n_components, int):
            runs = values_needed(network.n_latent - 1, n_genes, self.settings.n_runs)
            if runs > needs[FOR_PCA]:
                needs["the ICA (lower model.n_components or model.n_runs)"] = runs
                del needs[FOR_PCA]
        return needs

    def start(self, matrix: SplitMatrix) -> None:
        fit = partial(self._find_components, matrix)
        result, is_standardised = with_scaling(fit, self.standardize, matrix.training.shape[0])
        n_credible, n_genes = result.components.shape
        network = self.build({"name": "mixture", "n_genes": n_genes, "n_latent": n_credible + 1})
        network.components.copy_(result.components)
        network.unmixing.copy_(result.unmixing)
        if not is_standardised:
            network.gene_weights.copy_(matrix.scaler.scale)
        self.details = {
            "standardized": is_standardised,
            "n_whitened": result.n_whitened,
            "n_credible": n_credible,
            "n_single_gene": result.n_single_gene,
            "explained_variance": result.explained_variance,
            "credibility": result.credibility.tolist(),
            "runs": [asdict(run) for run in result.runs],
        }

    def _find_components(self, matrix: SplitMatrix, standardize: bool) -> IcaResult:
        weights, folder = None if standardize else matrix.scaler.scale, self.work_folder
        if folder and self.standardize == "auto" and not standardize:
            folder /= "centred"  # beside the runs on standardised genes

        def whitening(rows: Rows, size: int | float, ranks: Ranks) -> PrincipalAxes:
            name = f"whitening-{standardize}".lower()
            for shared in _shared_sizes(size, min(rows.shape)):
                pca = matrix.cached_axes(name, rows, shared, size, ranks)
                if len(pca.axes) < shared or size == shared:
                    return pca
            return matrix.cached_axes(name, rows, size, size, ranks)

        def after_run(record: RunRecord) -> None:
            bar.update()
            if self.stop_if_asked:
                self.stop_if_asked()

        with tqdm(desc="ICA", total=self.settings.n_runs, unit=" runs", disable=self.ranks.rank > 0) as bar:
            return consensus_ica(
                PartRows(matrix, matrix.training.indices, weights),
                replace(self.settings, seed=self.seed or 0),
                ranks=self.ranks,
                run_folder=folder,
                after_run=after_run,
                principal_axes=whitening,
            )


def _shared_sizes(size: int | float, shorter_side: int) -> list[int]:
    """The whitenings that may hold this count of axes, or this share of the variance."""
    may_be_few = size <= FEW_AXES if isinstance(size, int) else size < 1 and shorter_side < _SMALL_SIDE
    if may_be_few and shorter_side > FEW_AXES:
        return [FEW_AXES, MANY_AXES]
    return [MANY_AXES] if size <= MANY_AXES else []
