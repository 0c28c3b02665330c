"""Transformers that screen genes against survival, then reduce the chosen ones to a few components."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from dr_models.analysis.survival.kramer import fit_network
from dr_models.analysis.survival.outcome import as_outcome
from dr_models.analysis.survival.screening import leading_axes, rank_genes, tune_gene_count
from dr_models.errors import UserError
from dr_models.numerics.tensors import takes_tensors


class SupervisedPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components of the genes with the largest Cox Wald statistics (Bair and Tibshirani 2004).

    Genes are centred, not scaled. A missing value stands at its gene's training mean.

    Parameters
    ----------
    n_components : Fewer are kept if the chosen genes have a lower rank.
    n_genes : How many genes to keep. Without it or `max_p`, cross-validation on the training rows decides.
    max_p : Keep only genes with a smaller Wald p-value.
    random_state : Seeds the folds of that cross-validation.

    Attributes
    ----------
    z_ : Every gene's Wald statistic; NaN if it has no finite estimate, and then it is never chosen.
    selected_ : The column numbers of the chosen genes, strongest first.
    components_ : Components x chosen genes.
    """

    def __init__(
        self,
        n_components: int = 3,
        n_genes: int | None = None,
        max_p: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.n_genes = n_genes
        self.max_p = max_p
        self.random_state = random_state

    @takes_tensors
    def fit(self, X: ArrayLike, y: Any) -> Self:
        """`y` is (time, event), a table of those two columns, or scikit-survival's structured array."""
        if self.n_components < 1 or (self.n_genes is not None and self.n_genes < 1):
            raise UserError("n_components and n_genes must each be at least 1.")
        x = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan")
        outcome = as_outcome(y, len(x))
        centred, mean = centre(x)
        ranked, fits = rank_genes(centred, outcome)
        if not len(ranked):
            raise UserError("No gene has a finite Cox estimate. Check that the genes and the times vary.")
        count = self.n_genes
        if self.max_p is not None:
            ranked = ranked[fits["p"].to_numpy()[ranked] < self.max_p]
            if not len(ranked):
                raise UserError(
                    f"No gene has p < {self.max_p:g} in the training rows; the smallest p is "
                    f"{fits['p'].min():.2g}. Raise the threshold, or give a number of genes instead."
                )
        elif count is None:
            rng = np.random.default_rng(self.random_state)
            count = tune_gene_count(centred, outcome, self.n_components, rng)
        self.z_, self.selected_ = fits["z"].to_numpy(), ranked[:count]
        self.mean_ = mean[self.selected_]
        self._fit_components(centred[:, self.selected_])
        return self

    @takes_tensors
    def transform(self, X: ArrayLike) -> np.ndarray:
        return self._encode(self._chosen(X))

    @takes_tensors
    def explained_variance(self, X: ArrayLike) -> np.ndarray:
        """The share of the chosen genes' squares, about their training means, that each component adds."""
        chosen = self._chosen(X)
        scores = self._encode(chosen)
        leading = np.tri(scores.shape[1])
        residuals = np.array([np.square(chosen - self._decode(scores * kept)).sum() for kept in leading])
        return np.diff(1 - residuals / np.square(chosen).sum(), prepend=0)

    def _chosen(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return np.nan_to_num(x[:, self.selected_] - self.mean_)

    def _fit_components(self, chosen: np.ndarray) -> None:
        self.components_ = leading_axes(chosen, self.n_components)

    def _encode(self, chosen: np.ndarray) -> np.ndarray:
        return chosen @ self.components_.T

    def _decode(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


class SupervisedNeuralPCA(SupervisedPCA):
    """The same screening, then the bottleneck of Kramer's five-layer network (Türe and Kurt Ömürlü 2018).

    Bottleneck units have no order or scale of their own. So `components_` (components x units) mixes them
    into uncorrelated components, ordered by how much of the genes' variance each predicts linearly.

    Parameters
    ----------
    n_components, n_genes, max_p, random_state : As for SupervisedPCA, whose components tune `n_genes`.
    n_hidden : The units in each of the two sigmoid layers.
    """

    def __init__(
        self,
        n_components: int = 3,
        n_genes: int | None = None,
        max_p: float | None = None,
        random_state: int | None = 0,
        n_hidden: int = 16,
    ) -> None:
        super().__init__(n_components, n_genes, max_p, random_state)
        self.n_hidden = n_hidden

    def _fit_components(self, chosen: np.ndarray) -> None:
        self.scale_ = float(chosen.std())
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        n_latent = min(self.n_components, chosen.shape[1])
        self.network_ = fit_network(chosen / self.scale_, n_latent, self.n_hidden, seed)
        latents, self.latent_mean_ = centre(self._bottleneck(chosen))
        weights = np.linalg.lstsq(latents, chosen)[0]
        self.components_ = leading_axes(latents @ weights, n_latent) @ weights.T

    def _bottleneck(self, chosen: np.ndarray) -> np.ndarray:
        return self.network_.encode(torch.from_numpy(chosen / self.scale_)).numpy()

    def _encode(self, chosen: np.ndarray) -> np.ndarray:
        return (self._bottleneck(chosen) - self.latent_mean_) @ self.components_.T

    def _decode(self, scores: np.ndarray) -> np.ndarray:
        latents = torch.from_numpy(scores @ np.linalg.pinv(self.components_.T) + self.latent_mean_)
        return self.network_.decode(latents).numpy() * self.scale_


class UnsupervisedPCA(SupervisedPCA):
    """The baseline: components of all genes, with no look at the outcome."""

    @takes_tensors
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        centred, self.mean_ = centre(validate_data(self, X, dtype=float, ensure_all_finite="allow-nan"))
        self.selected_ = np.arange(centred.shape[1])
        self._fit_components(centred)
        return self


def centre(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns less their means, with 0 where a value is missing; and the means."""
    known = ~np.isnan(x)
    mean = x.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
    # Rounding must not set a constant gene's missing values apart from its other values.
    constant = ~(np.fmax.reduce(x) > np.fmin.reduce(x))
    return np.where(known & ~constant, x - mean, 0), mean
