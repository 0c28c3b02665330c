"""What a predictor's features stand for. The imports here are slow, and a plain model of genes needs none."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dr_models.analysis.predict.predictor import Predictor
from dr_models.encoder.frozen import FrozenEncoder

_FDR, _MOST_SETS = 0.05, 30


def latent_names(encoder: FrozenEncoder | None, genesets: Path | None) -> dict[str, str]:
    if encoder is None:
        return {}
    from dr_models.analysis.interpret.names import name_latents

    return name_latents(encoder, genesets)


def enriched_sets(predictor: Predictor, genesets: Path) -> list[dict[str, Any]]:
    """The gene sets that are over-represented among a gene model's strongest genes, at either end."""
    from dr_models.analysis.interpret.enrichment import enrich
    from dr_models.analysis.interpret.genesets import read_gene_sets

    effects = np.atleast_2d(predictor.model.coef.T) * predictor.spread
    found = enrich(pd.DataFrame(effects, columns=predictor.genes), read_gene_sets(genesets, predictor.genes))
    table = found.discoveries(_FDR).sort_values("p", kind="stable").head(_MOST_SETS)
    table["favours"] = [
        favoured(predictor, end == "high", row) for end, row in table[["end", "latent"]].to_numpy()
    ]
    return table[["gene_set", "favours", "overlap", "fold", "fdr", "genes"]].to_dict("records")


def favoured(predictor: Predictor, is_positive: bool, row: int = 0) -> str:
    """What a higher value speaks for, where the coefficient in this row of the model has this sign."""
    if predictor.model.coef.ndim == 2:
        return f"{'' if is_positive else 'not '}{predictor.classes[row]}"
    name = (predictor.classes or ("lower", "higher"))[is_positive]
    return f"{name} risk" if predictor.model.continuous and predictor.classes else name
