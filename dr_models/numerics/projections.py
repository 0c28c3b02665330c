"""Projections that use class labels. Fit them on training rows only: on all rows they learn the answers."""

from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dr_models.errors import UserError
from dr_models.numerics.pca import principal_axes
from dr_models.numerics.tensors import takes_tensors


def spanning_axes(centred: np.ndarray, limit: int | None = None) -> np.ndarray:
    """The leading principal axes, as rows, less any that hold nothing but rounding error."""
    if limit == 0 or not centred.any():
        return np.empty((0, centred.shape[1]))
    found = principal_axes(torch.from_numpy(np.array(centred, np.float64, order="C")), limit)
    return found.axes[found.variances > 1e-11 * found.variances[0]].numpy()


def lol_directions(x: np.ndarray, y: np.ndarray, n_components: int) -> np.ndarray:
    """The largest class's mean less each other class's, then the principal axes within classes."""
    sizes = np.bincount(y)
    means = np.array([x[y == label].mean(0) for label in range(len(sizes))])
    largest, *others = np.argsort(-sizes, kind="stable")
    differences = (means[largest] - means[others])[:n_components]
    return np.vstack([differences, spanning_axes(x - means[y], n_components - len(differences))])


def cca_directions(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each class but the first, the shortest least-squares fit of its indicator, at unit length."""
    centred = x - x.mean(0)
    axes = spanning_axes(centred)
    scores = centred @ axes.T
    indicators = y == np.arange(1, y.max() + 1)[:, None]
    indicators = indicators - indicators.mean(1, keepdims=True)
    directions = indicators @ scores / (scores**2).sum(0) @ axes
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    return directions / np.where(lengths > 0, lengths, 1)


class _Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def _directions(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @takes_tensors
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError(f"{type(self).__name__} needs at least 2 classes, but y has 1 class.")
        self.components_ = self._directions(x, codes)
        self._n_features_out = len(self.components_)
        return self

    @takes_tensors
    def transform(self, X: ArrayLike) -> np.ndarray:
        """The uncentred rows times the directions, as lolR has it."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.components_.T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LOL(_Projection):
    """Linear optimal low-rank projection.

    `components_` (directions x features) starts with the differences between class means, which are not
    normalised, and goes on with the principal axes of the class-centred rows, as far as their rank allows.

    Parameters
    ----------
    n_components : The number of directions.
    """

    def __init__(self, n_components: int = 10) -> None:
        self.n_components = n_components

    def _directions(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not isinstance(self.n_components, int | np.integer) or self.n_components < 1:
            raise UserError(f"n_components is {self.n_components!r}. Give a whole number of at least 1.")
        return lol_directions(x, y, int(self.n_components))


class LowRankCCA(_Projection):
    """Low-rank canonical correlation with the class.

    Two classes have one direction in `components_`, along which the second class scores higher. More
    classes give one direction fewer than there are classes; together they span the canonical subspace.
    """

    def _directions(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return cca_directions(x, y)
