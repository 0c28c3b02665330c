"""The figures of a run's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from dr_models.evaluation.metrics import Evaluation
from dr_models.numerics.pca import principal_axes
from dr_models.report.figures import COLOURS, panels, scatter_by_group

_CURVES = {
    "MSE": ["training/mse", "validation/mse"],
    "KL and adversarial losses": ["validation/kl", "training/adversarial", "training/discriminator"],
    "Generated profiles": [
        "validation/generated_distance",
        "validation/generated_r_difference_95",
        "validation/r_difference_95",
    ],
}


def learning_curves(history: list[dict[str, float]], metrics: dict[str, Any]) -> Figure:
    table = pd.DataFrame(history).set_index("epoch")
    curves = {title: shown for title, names in _CURVES.items() if (shown := [n for n in names if n in table])}
    figure, axes = panels(len(curves))
    for panel, (title, names) in zip(axes, curves.items(), strict=True):
        for name in names:
            panel.plot(
                table[name],
                marker="." if len(table) < 30 else "",
                label=name.replace("/", " ").replace("_", " "),
            )
        panel.axvline(metrics["training"]["best_epoch"], color="0.5", ls="--", lw=1)
        panel.set(title=title, xlabel="epoch")
    if pca := metrics["pca"].get("validation"):
        axes[0].axhline(pca["mse"], color=COLOURS[2], lw=1, label="validation mse of PCA")
    if table["validation/mse"].max() > 4 * table["validation/mse"].min() > 0:
        axes[0].set_yscale("log")
    for panel in axes:
        panel.legend(frameon=False, fontsize=8)
    return figure


def sample_errors(evaluation: Evaluation, model: str) -> Figure:
    ours, theirs = (
        scores[evaluation.main_part].reconstruction.sample_errors
        for scores in (evaluation.model, evaluation.pca)
    )
    figure, (spread, against) = panels(2)
    spread.hist(ours, bins=40)
    spread.set(xlabel=f"MSE of {model}", ylabel="samples")
    against.scatter(theirs, ours, s=8, alpha=0.5, lw=0)
    against.axline((theirs.mean(), theirs.mean()), slope=1, color="0.5", lw=1)
    against.set(xlabel="MSE of PCA", ylabel=f"MSE of {model}")
    return figure


def correlation_differences(evaluation: Evaluation, model: str) -> Figure:
    found = evaluation.model[evaluation.main_part].differences
    curves = {
        f"reconstructed by {model}": found["r_difference_95"],
        "reconstructed by PCA": evaluation.pca[evaluation.main_part].differences["r_difference_95"],
        "training samples": found.get("r_difference_95_floor"),
        "generated": found.get("generated_r_difference_95"),
    }
    figure, (panel,) = panels()
    shares = np.linspace(0, 0.995, 200)
    for label, differences in curves.items():
        if differences:
            panel.plot([differences.quantile(share) for share in shares], shares, label=label)
    panel.axhline(0.95, color="0.5", ls="--", lw=1)
    panel.set(xlabel="absolute difference in correlation", ylabel="share of gene pairs below")
    panel.legend(frameon=False)
    return figure


def leading_scores(latents: Tensor) -> np.ndarray:
    centred = latents - latents.mean(0)
    points = (centred @ principal_axes(centred, 2).axes.T).cpu().numpy()
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def latent_map(points: np.ndarray, groups: np.ndarray) -> Figure:
    figure, (panel,) = panels(height=4.6)
    scatter_by_group(panel, points, groups)
    panel.set(xlabel="first axis", ylabel="second axis")
    return figure


def credibility(shares: list[float]) -> Figure:
    figure, (panel,) = panels(height=2.6)
    panel.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True)
    panel.axhline(0.5, color="0.5", ls="--", lw=1)
    panel.set(xlabel="component", ylabel="credibility", ylim=(0, 1.02))
    return figure
