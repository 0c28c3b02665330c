"""The figures of a predictor's reports."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dr_models.numerics.linear import by_class
from dr_models.report.figures import COLOURS, panels

_SAMPLES_A_BIN = 12


def class_performance(
    y: np.ndarray, probability: np.ndarray, classes: Sequence[str], balanced: bool
) -> Figure:
    """ROC and calibration curves. If `balanced`, every class counts alike in the calibration."""
    figure, (left, right) = panels(2)
    weights = 1 / np.bincount(y)[y] if balanced else np.ones(len(y))
    for label in [1] if len(classes) == 2 else np.unique(y):
        values, colour = by_class(probability)[:, label], COLOURS[label % len(COLOURS)]
        left.plot(*_roc(y == label, values), color=colour, label=classes[label])
        right.plot(*_calibration(y == label, values, weights), "o-", color=colour, ms=4, label=classes[label])
    # Given apart, as matplotlib would drop a label that starts with an underscore.
    names = [classes[1]] if len(classes) == 2 else [classes[label] for label in np.unique(y)]
    left.legend(list(left.lines), names, loc="lower right", frameon=False, fontsize=8)
    _unit_square(left, "ROC", "False positive rate", "True positive rate")
    _unit_square(right, "Calibration", "Predicted probability", "Observed share")
    return figure


def _unit_square(panel: Axes, title: str, x: str, y: str) -> None:
    panel.axline((0, 0), (1, 1), color="0.7", lw=1, zorder=0)
    panel.set(title=title, xlabel=x, ylabel=y, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def _roc(is_positive: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    _, steps = np.unique(-values, return_inverse=True)
    return [
        np.append(0, np.bincount(steps, side).cumsum()) / side.sum() for side in (~is_positive, is_positive)
    ]


def _calibration(is_positive: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean probability and the observed share, in bins of equally many samples."""
    bins = np.array_split(np.argsort(values), min(max(len(values) // _SAMPLES_A_BIN, 2), 10))
    return np.array(
        [[np.average(side[rows], weights=weights[rows]) for rows in bins] for side in (values, is_positive)]
    )


def predicted_against_observed(y: np.ndarray, predicted: np.ndarray) -> Figure:
    figure, (left, right) = panels(2)
    size = np.clip(3000 / len(y), 3, 20)
    left.scatter(predicted, y, s=size, color=COLOURS[0], lw=0)
    left.axline((y.mean(), y.mean()), slope=1, color="0.7", lw=1, zorder=0)
    left.set(title="Calibration", xlabel="Predicted", ylabel="Observed")
    right.scatter(predicted, y - predicted, s=size, color=COLOURS[0], lw=0)
    right.axhline(0, color="0.7", lw=1, zorder=0)
    right.set(title="Errors", xlabel="Predicted", ylabel="Observed less predicted")
    return figure


def distribution(values: np.ndarray, title: str) -> Figure:
    figure, [panel] = panels(height=2.4)
    panel.hist(values, bins=20, color=COLOURS[0])
    panel.set(xlabel=title, ylabel="Samples")
    return figure
