"""Consensus ICA as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dr_models import checks
from dr_models.errors import UserError
from dr_models.numerics.ica.consensus_ica import IcaResult, consensus_ica
from dr_models.numerics.ica.scaling import SCALINGS, with_scaling
from dr_models.numerics.ica.settings import IcaSettings
from dr_models.numerics.tensors import takes_tensors

_FLOATS = [np.float64, np.float32]


class ConsensusICA(TransformerMixin, BaseEstimator):
    """Independent components over genes, kept when most of many ICA runs find them.

    Parameters
    ----------
    n_components : int or float
        How many dimensions to whiten to: a count, or a share of the variance (1.0 for all).
    n_runs : int
        ICA runs, each from its own random start.
    standardize : bool or "auto"
        Scale each gene to unit variance. Genes, and then samples, are centred either way.
        "auto" scales them, except in a small study whose runs agree on much more without.
    random_state : int, RandomState or None
    device : str
        "auto" takes a CUDA device if there is one; otherwise any torch device.
    solver : {"lbfgs", "fastica"}
        Both end at FastICA's stopping test; "lbfgs" gets there sooner.
    max_iter, tol
        The limit on one attempt at a run, and the tolerance of that test.
    sample_mean : bool
        Have `transform` append each sample's mean, which centred components cannot express.

    Attributes
    ----------
    components_ : ndarray, credible components x genes
        Mean 0 and variance 1, the heavier tail positive; the most credible first.
    credibility_ : ndarray
        The share of runs that found each component.
    standardized_ : bool
        Whether the genes were scaled.
    runs_ : list of RunRecord
    n_components_, n_whitened_, n_single_gene_ : int
    explained_variance_ratio_ : float
        The share of the sample-centred variance that the components reconstruct.
    """

    def __init__(
        self,
        n_components: int | float = 0.9,
        n_runs: int = 25,
        standardize: bool | str = "auto",
        random_state: Any = None,
        device: str = "auto",
        *,
        solver: str = IcaSettings.solver,
        max_iter: int = IcaSettings.max_iter,
        tol: float = IcaSettings.tol,
        sample_mean: bool = True,
    ) -> None:
        self.n_components = n_components
        self.n_runs = n_runs
        self.standardize = standardize
        self.random_state = random_state
        self.device = device
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.sample_mean = sample_mean

    @takes_tensors
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings = IcaSettings(
            self.n_components, self.n_runs, int(seed), self.solver, self.max_iter, self.tol
        )
        values = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2, ensure_min_features=2)
        standardize, device = checks.choice("standardize", self.standardize, SCALINGS), _device(self.device)
        scales = {}

        def fit(standardize: bool) -> IcaResult:
            self.mean_, scales[standardize], rows = _scaled(values, standardize)
            return consensus_ica(torch.from_numpy(rows).to(device), settings)

        result, self.standardized_ = with_scaling(fit, standardize, len(values))
        self.scale_ = scales[self.standardized_]
        self.components_ = result.components.cpu().numpy()
        self.unmixing_ = result.unmixing.cpu().numpy()
        self.credibility_ = result.credibility.cpu().numpy()
        self.runs_ = result.runs
        self.n_iter_ = max(run.iterations for run in result.runs)
        self.n_components_ = len(self.components_)
        self.n_whitened_ = result.n_whitened
        self.n_single_gene_ = result.n_single_gene
        self.explained_variance_ratio_ = result.explained_variance
        return self

    @takes_tensors
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Each sample's least-squares activities, and then its mean if `sample_mean` is set."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=_FLOATS, reset=False)
        rows = (values - self.mean_.astype(values.dtype)) / self.scale_.astype(values.dtype)
        means = rows.mean(1, keepdims=True)
        activities = (rows - means) @ self.unmixing_.T
        return np.hstack([activities, means]) if self.sample_mean else activities

    @takes_tensors
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Profiles in the units of the input, from activities with or without the sample mean."""
        check_is_fitted(self)
        latent, count = check_array(X, dtype=_FLOATS), self.n_components_
        if latent.shape[1] not in (count, count + 1):
            raise UserError(f"X has {latent.shape[1]} columns. Give {count} activities, as `transform` does.")
        rows = latent[:, :count] @ self.components_ + latent[:, count:].sum(1, keepdims=True)
        return (rows * self.scale_ + self.mean_).astype(latent.dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks the fit and the names
        names = [f"IC{number}" for number in range(1, self.n_components_ + 1)]
        return np.array(names + ["sample_mean"] * bool(self.sample_mean), dtype=object)


def _scaled(values: np.ndarray, standardize: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gene's mean and scale, and the float32 rows for ICA, in units that keep their squares in range."""
    constant = values.min(0) == values.max(0)
    mean = np.where(constant, values[0], values.mean(0, dtype=np.float64))
    # Subtracted in float64 and rounded once, so that centring removes exactly one dimension.
    rows = np.subtract(values, mean, out=np.empty(values.shape, np.float32), casting="same_kind")
    spread = np.sqrt(np.einsum("ij,ij->j", rows, rows, dtype=np.float64) / len(rows))
    scale = np.where((spread > 0) & standardize, spread, 1.0)
    rows /= (scale if standardize else spread.max() or scale).astype(np.float32)
    return mean, scale, rows


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(
            f"device={name!r} cannot be used ({error}). Choose 'auto', 'cpu' or 'cuda'."
        ) from error
