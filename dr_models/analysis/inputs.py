"""A study's latents, for the analyses that can work on them in place of genes."""

import pandas as pd

from dr_models.encoder.frozen import FrozenEncoder


def encode(log2: pd.DataFrame, encoder: FrozenEncoder) -> tuple[pd.DataFrame, str]:
    """The latents, and a sentence about them for the report."""
    latents = pd.DataFrame(encoder.encode(log2), log2.index, encoder.latent_names, dtype=float)
    return latents, (
        f"The features are the {latents.shape[1]} latents of the encoder {encoder.name}, whose "
        f"unlabelled training data held {encoder.seen(log2).sum()} of the {len(latents)} samples."
    )
