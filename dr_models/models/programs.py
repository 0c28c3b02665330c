"""The encoder for transfer: principal axes, beside gene programs that are learned within studies."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dr_models import checks
from dr_models.compendium.matrix import SplitMatrix
from dr_models.models.base import supported_latents
from dr_models.models.direct import DirectModel
from dr_models.numerics.varimax import varimax

_SHARED_AXES = 1024  # one PCA within studies serves every trial up to this many programs


class ProgramsModel(DirectModel):
    """A linear encoder for transfer to new studies, as a LightningModule.

    Parameters
    ----------
    n_latent : int
        Half are principal axes, and half are gene programs that are learned within studies.
    """

    def __init__(self, n_latent: int = 512) -> None:
        super().__init__()
        self.n_latent = checks.whole("model.n_latent", n_latent, 2)

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        n_latent = max(supported_latents(self.n_latent, rank), 2)
        return {"name": "programs", "n_genes": n_genes, "n_latent": n_latent, "n_axes": -(-n_latent // 2)}

    def start(self, matrix: SplitMatrix) -> None:
        pca = matrix.principal_axes(self.n_latent)
        architecture = self.plan(len(matrix.genes), len(pca.axes))
        n_programs = architecture["n_latent"] - architecture["n_axes"]
        within = matrix.cached_axes(
            "within", WithinStudies(matrix), max(n_programs, _SHARED_AXES), n_programs
        )
        programs = varimax(within.axes) * matrix.scaler.scale  # the network is given standardised genes
        filters = torch.cat([pca.axes[: architecture["n_axes"]], programs])
        self.build(architecture | {"n_latent": len(filters)}).set_filters(filters)


class WithinStudies:
    """The training rows in log2 units, less their study's mean. A study of n rows weighs the root of n."""

    def __init__(self, matrix: SplitMatrix) -> None:
        self._matrix, self.shape = matrix, matrix.training.shape
        names = matrix.survey.compendium.samples["study"].iloc[matrix.training.indices]
        # Rows that are alone in their study are centred together, or nothing would be left of them.
        codes = pd.factorize(names.where(names.duplicated(keep=False)), use_na_sentinel=False)[0]
        self._studies = matrix.on_device(codes)
        sizes = self._studies.bincount()[:, None].float()
        self._weights = sizes**-0.25
        self._means = torch.zeros(len(sizes), self.shape[1], device=matrix.device)
        for block in matrix.blocks(np.arange(len(codes))):
            rows = slice(block[0], block[-1] + 1)
            self._means.index_add_(0, self._studies[rows], matrix.training[rows])
        self._means /= sizes

    def __getitem__(self, rows: slice, /) -> Tensor:
        studies = self._studies[rows]
        centred = self._matrix.training[rows].sub_(self._means[studies])
        return centred.mul_(self._matrix.scaler.scale).mul_(self._weights[studies])
