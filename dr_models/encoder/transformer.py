"""A frozen encoder as a scikit-learn transformer."""

from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from dr_models.data.study import as_log2
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.errors import UserError
from dr_models.numerics.tensors import takes_tensors


def load_encoder(folder: str | PathLike[str]) -> "Encoder":
    """Open an exported encoder. Nothing in it is run as code.

    Parameters
    ----------
    folder
        The encoder's folder, such as checkpoints/my-ae/encoder; or "human-v1", which is built in.
    """
    return Encoder(FrozenEncoder(folder))


class Encoder(TransformerMixin, BaseEstimator):
    """Turns log2 expression, samples x genes, into latents. Fitting and cloning leave it as it is."""

    def __init__(self, frozen: FrozenEncoder) -> None:
        self.frozen = frozen

    def fit(self, X: Any = None, y: Any = None) -> Self:
        return self

    @takes_tensors
    def transform(self, X: pd.DataFrame | ArrayLike) -> np.ndarray:
        """The latents, samples x latents.

        Parameters
        ----------
        X
            A DataFrame of log2 expression, whose genes are matched by name; an AnnData on any scale, which is
            read as by `load_study`; or a log2 array in the order of `feature_names_in_`.
        """
        if not isinstance(X := as_log2(X, self.frozen), pd.DataFrame):
            values = np.asarray(X)
            if values.ndim != 2 or values.shape[1] != self.n_features_in_:
                raise UserError(
                    f"An array of shape {values.shape} does not fit {self.n_features_in_} genes. "
                    "Give a DataFrame with gene ids as columns."
                )
            X = pd.DataFrame(values, columns=self.frozen.genes)
        return self.frozen.encode(X)

    @takes_tensors
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Log2 expression, in the order of `feature_names_in_`."""
        return self.frozen.decode(np.asarray(X))

    def sample(self, n: int, random_state: int | np.random.Generator | None = None) -> pd.DataFrame:
        """New log2 profiles from an `avae`."""
        return self.frozen.sample(n, random_state)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.frozen.latent_names, dtype=object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.frozen.genes, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.frozen.genes)

    def __sklearn_clone__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)  # shares the weights, which never change
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return True
