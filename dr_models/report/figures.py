"""The look of every figure, and the plots that several reports share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The ten strong colours first, then their pale twins.
COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def panels(columns: int = 1, rows: int = 1, height: float = 3.4) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row; `height` is in inches a row."""
    figure = Figure(figsize=(min(4 + 3 * columns, 11), height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def scatter_by_group(panel: Axes, points: np.ndarray, groups: Sequence[str] | np.ndarray) -> dict[str, tuple]:
    """Plot two columns, colouring the largest groups; returns each named group's colour."""
    labels = np.asarray(groups)
    colours = dict(zip(sorted(pd.Series(labels).value_counts().index[: len(COLOURS)]), COLOURS, strict=False))
    size = np.clip(6000 / len(labels), 3, 25)
    others = ~np.isin(labels, list(colours))
    marks = (
        {"others": panel.scatter(points[others, 0], points[others, 1], s=size, color="0.8", lw=0)}
        if others.any()
        else {}
    )
    for name, colour in colours.items():
        x, y = points[labels == name].T
        marks[name] = panel.scatter(x, y, s=size, color=colour, lw=0, label=name)
    panel.legend(marks.values(), marks, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return colours


def kaplan_meier(time: np.ndarray, event: np.ndarray, groups: pd.Series, time_name: str) -> Figure:
    """A curve for the `groups` of "high" and of "low" risk."""
    from scipy import stats  # slow to import

    figure, [panel] = panels(height=3.8)
    for name, rows in groups.groupby(groups.to_numpy()).indices.items():
        times, censored = time[rows], ~event[rows]
        curve = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
        colour = COLOURS[3 if name == "high" else 0]
        label = f"{name} risk: {len(rows)} patients, {(~censored).sum()} events"
        panel.step([0, *curve.quantiles], [1, *curve.probabilities], where="post", color=colour, label=label)
        panel.plot(times[censored], curve.evaluate(times[censored]), "|", color=colour, ms=6)
    panel.set(xlabel=time_name, ylabel="Share without an event", xlim=0, ylim=(0, 1.02))
    panel.legend(frameon=False)
    return figure
