"""The genes that stand out in each latent. All weights are latents x genes."""

import numpy as np
import pandas as pd

N_LISTED = 10


def standardised(weights: pd.DataFrame) -> pd.DataFrame:
    """Each weight in standard deviations from its latent's mean weight; 0 where all genes weigh the same."""
    values = weights.to_numpy()
    spread = np.where(np.ptp(values, axis=1) > 0, values.std(1), np.inf)
    return (weights - values.mean(1, keepdims=True)) / spread[:, None]


def top_genes(weights: pd.DataFrame, count: int) -> pd.DataFrame:
    """Each latent's `count` genes farthest from its mean weight, at either end."""
    z = standardised(weights).to_numpy()
    sizes, count = np.abs(z), min(count, z.shape[1])
    # Only the few genes that reach the last place are sorted.
    leaders = map(np.flatnonzero, sizes >= np.partition(sizes, -count, axis=1)[:, -count, None])
    order = np.array(
        [
            some[np.argsort(-row[some], kind="stable")[:count]]
            for row, some in zip(sizes, leaders, strict=True)
        ]
    )
    rows, ranks = np.indices(order.shape).reshape(2, -1)
    columns = order.ravel()
    table = {
        "latent": weights.index[rows],
        "rank": ranks + 1,
        "gene": weights.columns[columns],
        "weight": weights.to_numpy()[rows, columns],
        "z": z[rows, columns],
    }
    return pd.DataFrame(table)[table["z"] != 0]


def marked_genes(weights: pd.DataFrame) -> list[list[str]]:
    """Each latent's top genes, with (+) for one that rises with it and (-) for one that falls."""
    top = top_genes(weights, N_LISTED)
    marked = (top["gene"] + np.where(top["z"] > 0, "(+)", "(-)")).groupby(top["latent"]).agg(list)
    return [marked.get(latent, []) for latent in weights.index]
