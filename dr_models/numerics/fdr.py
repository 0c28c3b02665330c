"""False discovery rates. SciPy has them too, but in scipy.stats, which takes half a second to import."""

import numpy as np


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """The adjusted p values, over all entries of `p`."""
    order = np.argsort(p, axis=None)[::-1]
    adjusted = np.empty(p.size)
    adjusted[order] = np.minimum.accumulate(p.ravel()[order] * p.size / np.arange(p.size, 0, -1))
    return adjusted.reshape(p.shape)
