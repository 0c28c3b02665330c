"""Gene programs: the ways in which samples of one study differ, learned over many studies."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dr_models import checks
from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.base import supported_latents
from dr_models.models.direct import DirectModel
from dr_models.networks.programs import Programs
from dr_models.numerics.ica import IcaSettings, consensus_ica

log = logging.getLogger(__name__)


class ProgramsModel(DirectModel):
    """Consensus ICA of the differences within studies, as a LightningModule. It is how human-v1 is made.

    Parameters
    ----------
    n_latent : int
        The components of each ICA run. Those that most runs find become the programs.
    n_runs : int
        Of ICA.
    """

    def __init__(self, n_latent: int = 96, n_runs: int = IcaSettings.n_runs) -> None:
        super().__init__()
        self.n_latent = checks.whole("model.n_latent", n_latent, 2)
        self.n_runs = checks.whole("model.n_runs", n_runs)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        n_latent = supported_latents(self.n_latent, rank)
        return {"name": "programs", "n_genes": n_genes, "n_latent": n_latent, "n_axes": 0}

    def start(self, matrix: SplitMatrix) -> None:
        plan = self._first_plan(matrix.training.shape)
        rows = WithinStudies(matrix)
        programs = consensus_ica(
            rows,
            IcaSettings(plan["n_latent"], self.n_runs, self.seed or 0),
            ranks=self.ranks,
            run_folder=self.work_folder,
            after_run=lambda _: self.stop_if_asked() if self.stop_if_asked else None,
        ).components
        log.info("Most runs agree on %d programs, of %d components a run.", len(programs), plan["n_latent"])
        network = Programs(plan["n_genes"], len(programs), n_axes=0)
        network.set_programs(programs * rows.gene_weights, programs / rows.gene_weights)
        self.architecture, self.network = plan | {"n_latent": len(programs)}, network


class WithinStudies:
    """The training rows in log2 units, less their study's mean.

    Each study is brought to the same variance, and one of n rows then weighs the root of n. Genes that
    vary most are toned down a little, or a common deletion such as GSTM1's would enter many programs.
    """

    def __init__(self, matrix: SplitMatrix) -> None:
        self._matrix, self.shape = matrix, matrix.training.shape
        names = matrix.survey.compendium.samples["study"].iloc[matrix.training.indices]
        # Rows that are alone in their study are centred together, or nothing would be left of them.
        codes = pd.factorize(names.where(names.duplicated(keep=False)), use_na_sentinel=False)[0]
        self._studies = matrix.on_device(codes)
        sizes = self._studies.bincount()[:, None].float()
        self._weights = torch.ones_like(sizes)
        self.gene_weights = matrix.scaler.scale  # of the standardised genes
        self._means = torch.zeros(len(sizes), self.shape[1], device=matrix.device)
        blocks = [slice(block[0], block[-1] + 1) for block in matrix.blocks(np.arange(len(codes)))]
        for rows in blocks:
            self._means.index_add_(0, self._studies[rows], matrix.training[rows])
        self._means /= sizes
        variances = torch.zeros_like(sizes)
        for rows in blocks:
            variances.index_add_(0, self._studies[rows], self[rows].square_().mean(1, keepdim=True))
        variances /= sizes
        self._weights = sizes**-0.25 / variances.clamp_min(variances.mean() / 100).sqrt()
        squares = torch.stack([self[rows].square_().sum(0) for rows in blocks]).sum(0)
        spreads = (squares / squares.mean()).clamp_min(0.01).sqrt()
        self.gene_weights = self.gene_weights * spreads**-0.25

    def __getitem__(self, rows: slice, /) -> Tensor:
        studies = self._studies[rows]
        centred = self._matrix.training[rows].sub_(self._means[studies])
        return centred.mul_(self.gene_weights).mul_(self._weights[studies])
