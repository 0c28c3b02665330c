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
        marks[name] = panel.scatter(x, y, s=size, color=colour, lw=0)
    panel.legend(marks.values(), marks, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return colours
