"""How much each gene moves with each latent."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dr_models.encoder.activity import Activity
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.encoder.linear import LinearMaps

if TYPE_CHECKING:
    from dr_models.networks.base import Network

ENDS = ("high", "low")
_LATENTS_WITH_ALL_REFERENCES = 256  # a larger network takes fewer, since each costs a pass for every latent


def gene_weights(encoder: FrozenEncoder) -> pd.DataFrame:
    """Latents x genes: a linear encoder's own components, or a network's attributions."""
    if isinstance(maps := encoder.maps, LinearMaps):
        weights = maps.components
    else:
        activity = Activity.read(encoder.folder)
        references = activity.references[:: -(-len(maps.latent_names) // _LATENTS_WITH_ALL_REFERENCES)]
        weights = attributions(maps.network, references, activity.spread)
    return pd.DataFrame(weights, encoder.latent_names, encoder.genes)


def attributions(network: "Network", references: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The decoded genes' mean change for a unit of each latent, over steps of one `spread` either way."""
    import torch  # which only a network needs

    steps = torch.from_numpy(np.where(spread > 0, spread, 1.0))
    shifts = steps.diag()
    change = sum(
        network.expand(reference + shifts) - network.expand(reference - shifts)
        for reference in torch.tensor(references, dtype=steps.dtype)
    ) / (2 * len(references) * steps[:, None])
    # read_out is affine, so the mean may be taken before it, on the few features.
    return (network.read_out(change) - network.read_out(torch.zeros_like(change[:1]))).numpy()
