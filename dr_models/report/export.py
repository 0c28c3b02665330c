"""A figure as files for a paper: the drawing as SVG, and the values that it shows."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryFormatter
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.lines import AxLine
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FuncFormatter

_NAMING = (FixedFormatter, FuncFormatter, StrCategoryFormatter)
_MOST_VECTOR_POINTS = 3000  # of a scatter; more become pixels, or the file would be slow to open
# Text stays text, so that it can be edited; and the same figure gives the same file.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "dr-models"}


def as_svg(figure: Figure) -> bytes:
    for label in figure.findobj(Text):
        if "\\mathdefault" not in label.get_text():  # matplotlib's own log-axis ticks
            label.set_parse_math(False)
    for points in figure.findobj(PathCollection):
        points.set_rasterized(len(np.asarray(points.get_offsets())) > _MOST_VECTOR_POINTS)
    with matplotlib.rc_context(_SVG):
        figure.savefig(image := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return image.getvalue()


def plotted_values(figure: Figure) -> pd.DataFrame:
    """One row a point, bar or cell of a figure that has been drawn. A named tick stands for its place."""
    tables = []
    for number, panel in enumerate((each for each in figure.axes if each.get_label() != "<colorbar>"), 1):
        place = {
            "panel": panel.get_title() or number,
            "x_axis": panel.get_xlabel(),
            "y_axis": panel.get_ylabel(),
        }
        for count, (label, columns) in enumerate(_series(panel), 1):
            series = f"series {count}" if not label or str(label).startswith("_") else label
            names = {"x_name": (panel.xaxis, columns["x"]), "y_name": (panel.yaxis, columns["y"])}
            named = {key: found for key, pair in names.items() if (found := _tick_names(*pair)) is not None}
            tables.append(pd.DataFrame({**place, "series": series, **columns, **named}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["x", "y"])


def _series(panel: Axes) -> Iterator[tuple[object, dict[str, np.ndarray]]]:
    def points(xy: Any) -> dict[str, np.ndarray]:
        return dict(zip("xy", np.asarray(xy, float).reshape(-1, 2).T, strict=True))

    for line in panel.lines:
        if not isinstance(line, AxLine) and line.get_transform() is panel.transData:  # and no guide line
            yield line.get_label(), points(line.get_xydata())
    for each in panel.collections:
        if isinstance(each, PathCollection):
            yield each.get_label(), points(each.get_offsets())
        elif isinstance(each, LineCollection | PolyCollection):  # intervals and bands
            for path in each.get_paths():
                yield each.get_label(), points(path.vertices)
    for bars in (each for each in panel.containers if isinstance(each, BarContainer)):
        centres, lengths = points([bar.get_center() for bar in bars]), np.asarray(bars.datavalues)
        yield bars.get_label(), centres | {"x" if bars.orientation == "horizontal" else "y": lengths}
    for steps in (each for each in panel.patches if isinstance(each, StepPatch)):
        values, edges, _ = steps.get_data()
        yield steps.get_label(), {"x": (edges[1:] + edges[:-1]) / 2, "y": values}
    for image in [*panel.images, *(each for each in panel.collections if isinstance(each, QuadMesh))]:
        cells: np.ndarray = np.ma.asarray(image.get_array(), float).filled(np.nan)
        if cells.ndim == 2:
            y, x = np.indices(cells.shape).reshape(2, -1)
            yield "", {"x": x, "y": y, "value": cells.ravel()}


def _tick_names(axis: Axis, places: np.ndarray) -> np.ndarray | None:
    """The nearest tick's text for each place, if the axis has categories and no scale."""
    if not isinstance(axis.get_major_formatter(), _NAMING) or not len(ticks := axis.get_majorticklocs()):
        return None
    names = np.array(axis.get_major_formatter().format_ticks(list(ticks)), object)
    return names[np.abs(places[:, None] - np.asarray(ticks)).argmin(1)]
