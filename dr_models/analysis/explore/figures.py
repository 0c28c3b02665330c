"""The figures of the exploration report."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dr_models.analysis.explore.components import Components
from dr_models.report.figures import COLOURS, panels, scatter_by_group

_SCREE_BARS = 20
_TOP_FEATURES = 20
# A normal distribution in the plane has 95% of its mass within this Mahalanobis distance.
_RADIUS_95 = np.sqrt(-2 * np.log(0.05))


def distributions(stages: dict[str, pd.DataFrame]) -> Figure:
    figure, axes = panels(len(stages), height=2.8)
    for panel, (name, frame) in zip(axes, stages.items(), strict=True):
        values = frame.to_numpy().ravel()
        low, high = np.quantile(values, [0.005, 0.995])
        panel.stairs(
            *np.histogram(values, 60, (low, high) if low < high else None), fill=True, color=COLOURS[0]
        )
        panel.set(title=name, xlabel="Value")
    axes[0].set_ylabel("Cells")
    return figure


def score_plot(components: Components, groups: pd.Series) -> Figure:
    figure, [panel] = panels(height=5)
    points = components.scores.reindex(columns=["PC1", "PC2"], fill_value=0).to_numpy()
    angles = np.linspace(0, 2 * np.pi, 120)
    circle = _RADIUS_95 * np.stack([np.cos(angles), np.sin(angles)])
    for name, colour in scatter_by_group(panel, points, groups.to_numpy()).items():
        if len(members := points[groups == name]) >= 3:
            variances, directions = np.linalg.eigh(np.cov(members.T))
            outline = directions * np.sqrt(np.abs(variances)) @ circle + members.mean(axis=0)[:, None]
            panel.fill(*outline, facecolor=(*colour[:3], 0.08), edgecolor=colour, lw=1, zorder=0)
    percent = components.variance["percent"]
    panel.set(xlabel=f"PC1 ({percent['PC1']:.1f}%)", ylabel=f"PC2 ({percent.get('PC2', 0):.1f}%)")
    return figure


def scree(components: Components) -> Figure:
    figure, [bars, curve] = panels(2, height=3.2)
    variance = components.variance
    numbers = np.arange(1, len(variance) + 1)
    bars.bar(numbers[:_SCREE_BARS], variance["percent"].iloc[:_SCREE_BARS], color=COLOURS[0])
    bars.set(xlabel="Component", ylabel="Variance (%)")
    curve.plot(numbers, variance["cumulative_percent"], color=COLOURS[0])
    kept, reached = components.n_kept, variance["cumulative_percent"].iloc[components.n_kept - 1]
    curve.plot([0, kept, kept], [reached, reached, 0], color="0.5", ls="--", lw=1)
    curve.set(xlabel="Components", ylabel="Cumulative variance (%)", xlim=0, ylim=(0, 101))
    for panel in (bars, curve):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def contributors(components: Components) -> Figure:
    top = components.contributions.nlargest(_TOP_FEATURES)
    parts = components.loadings.loc[top.index].iloc[:, :2] ** 2 * components.variance["eigenvalue"].iloc[:2]
    parts = parts.mul(top / parts.sum(axis=1), axis=0)
    figure, [panel] = panels(height=1 + 0.2 * len(top))
    rows, starts = np.arange(len(top)), parts.cumsum(axis=1) - parts
    for name, colour in zip(parts, COLOURS, strict=False):
        panel.barh(rows, parts[name], left=starts[name], color=colour, label=name)
    panel.set_yticks(rows, [str(name)[:40] for name in top.index], fontsize=8)
    panel.set(xlabel="Contribution to PC1 and PC2 (%)", ylim=(len(top) - 0.4, -0.6))
    panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
