"""The look of every figure, and the plots that several reports share."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dr_models.report.sentences import counted

# The ten strong colours first, then their pale twins.
COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
KAPLAN_MEIER = "Kaplan-Meier curves with 95% bands; ticks mark censoring."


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
    """A curve for the `groups` of "high" and of "low" risk, with its 95% band and the numbers at risk."""
    from scipy import stats  # slow to import

    figure = Figure(figsize=(7, 4.4), layout="constrained")
    panel, table = figure.subplots(2, sharex=True, height_ratios=[7, 1])
    panel.set(xlabel=time_name, ylabel="Share without an event", xlim=(0, time.max() or 1), ylim=(0, 1.02))
    ticks = [tick for tick in panel.get_xticks() if tick <= time.max()]
    members, curves = groups.groupby(groups.to_numpy()).indices, []
    for row, (name, rows) in enumerate(members.items()):
        times, censored = time[rows], ~event[rows]
        curve = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
        colour, steps = COLOURS[3 if name == "high" else 0], [0, *curve.quantiles]
        label = f"{name} risk: {counted(len(rows), 'patient')}, {counted((~censored).sum(), 'event')}"
        curves += panel.step(steps, [1, *curve.probabilities], where="post", color=colour, label=label)
        panel.plot(
            times[censored],
            curve.evaluate(times[censored]),
            "|",
            color=colour,
            ms=6,
            label=f"{name}: censored",
        )
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # no band at 0 or at 1
            band = [[1, *end.probabilities] for end in curve.confidence_interval(method="log-log")]
        panel.fill_between(steps, *band, step="post", color=colour, alpha=0.15, lw=0, label=f"{name}: band")
        for tick in ticks:
            table.text(tick, row, (times >= tick).sum(), ha="center", va="center", color=colour)
    panel.spines[["top", "right"]].set_visible(False)
    panel.tick_params(labelbottom=True)
    panel.set_xticks(ticks)
    panel.legend(handles=curves, frameon=False)
    table.set(frame_on=False, ylim=(len(members) - 0.5, -0.5))
    table.set_yticks(range(len(members)), list(members))
    table.tick_params(length=0, labelbottom=False, pad=18)
    table.set_title("Patients at risk", loc="left", fontsize=10)
    return figure
