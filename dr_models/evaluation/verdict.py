"""How an encoder compares with PCA, in words."""

from typing import Any

import pandas as pd


def against_pca(metrics: dict[str, Any]) -> list[str]:
    """Sentences that each say which kind of samples they are about."""
    part, sentences = metrics["main_part"], []
    if metrics["split"] == "none":
        sentences.append("No sample was held out, so these figures say nothing about new samples.")
    elif metrics["split"] == "sample":
        sentences.append("The held-out samples come from the training studies. A new study may fare worse.")
    if metrics["model"] == "pca" or not metrics["pca"][part]["mse"] > 0:
        return sentences
    if metrics["split"] == "study":
        studies = pd.DataFrame(metrics["studies"]).query("part == @part")
        ratios = studies["mse"] / studies["mse_of_pca"]
        sentences.append(
            f"On {len(ratios)} new studies, the MSE is {_change(ratios.median())} an equal-sized PCA's in "
            f"the median study, and {_change(ratios.max())} it in the worst."
            if len(ratios) > 1
            else f"On one new study, the MSE is {_change(ratios.max())} an equal-sized PCA's."
        )
        part = "known_studies"
    if part in metrics["parts"]:
        ratio = metrics[part]["mse"] / metrics["pca"][part]["mse"]
        sentences.append(f"On {metrics['parts'][part]}, the MSE is {_change(ratio)} an equal-sized PCA's.")
    return sentences


def _change(ratio: float) -> str:
    if round(ratio, 3) == 1:
        return "level with"
    return f"{abs(ratio - 1):.1%} {'above' if ratio > 1 else 'below'}"
