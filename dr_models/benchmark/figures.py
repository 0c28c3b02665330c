"""The main paper's Figures 2 to 4 and S9, drawn from a benchmark's tables."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dr_models.benchmark.representations import COVERED
from dr_models.benchmark.summary import SCHEME_TITLES
from dr_models.phenotype.metrics import TITLES
from dr_models.phenotype.penalties import SELECTED
from dr_models.report.figures import COLOURS, panels, scatter_by_group


def penalty_effect(scores: pd.DataFrame) -> Figure | None:
    """Figure 2: the selected penalty against none, and the gain by the size of the study."""
    rows = scores[scores["scheme"] == scores["scheme"].iloc[0]]
    index = ["study", "trained_on", "representation", "n_samples"]
    table = rows.pivot(index=index, columns="penalty", values="mcc").reset_index()
    if not {"none", SELECTED} <= set(table):
        return None
    figure, (left, right) = panels(2)
    table["gain"] = table[SELECTED] - table["none"]
    colours = scatter_by_group(right, table[["n_samples", "gain"]].to_numpy(), table["representation"])
    left.scatter(
        table["none"],
        table[SELECTED],
        s=25,
        lw=0,
        color=[colours.get(name, "0.8") for name in table["representation"]],
    )
    left.axline((0, 0), slope=1, color="0.6", lw=1)
    left.set(xlabel="MCC without a penalty", ylabel="MCC with the selected penalty")
    right.axhline(0, color="0.6", lw=1)
    right.set(xlabel="Samples in the study", ylabel="Gain in MCC")
    return figure


def against_genes(rows: pd.DataFrame) -> Figure | None:
    """Figure 3, for one scheme: a panel for each representation and a point for each study."""
    table = rows.set_index(["representation", "study", "trained_on"]).sort_index()
    present = list(rows["representation"].unique())
    baselines = {name: "gene" if "gene" in present else COVERED + name for name in present}
    names = [
        name
        for name in present
        if name != "gene" and not name.startswith(COVERED) and baselines[name] in present
    ]
    if not names:
        return None
    columns = min(4, len(names))
    figure, axes = panels(columns, -(-len(names) // columns), height=2.9)
    limits = (min(rows["mcc"].min(), 0) - 0.06, 1.06)
    for panel, name in zip(axes, names, strict=False):
        points = table.loc[name].assign(genes=table.loc[baselines[name]]["mcc"]).dropna(subset="genes")
        faces = ["white" if p_value > 0.05 else COLOURS[0] for p_value in points["p_value"]]
        panel.axline((0, 0), slope=1, color="0.6", lw=1, zorder=0)
        panel.scatter(points["genes"], points["mcc"], s=24, facecolors=faces, edgecolors=COLOURS[0])
        panel.set(xlim=limits, ylim=limits, xlabel="MCC of genes", ylabel="MCC", aspect="equal")
        panel.set_title(f"{name}: Δ {(points['mcc'] - points['genes']).mean():+.3f}", fontsize=10)
    for unused in axes[len(names) :]:
        unused.set_visible(False)
    return figure


def one_study(scores: pd.DataFrame, metric: str) -> Figure:
    """Each representation's score under each penalty; a panel for each scheme."""
    positions, names = pd.factorize(scores["representation"])
    penalties = list(scores["penalty"].unique())
    schemes = scores.assign(position=positions).groupby("scheme", sort=False)
    figure, axes = panels(len(schemes), height=1.5 + 0.35 * len(names))
    marks = {}
    for panel, (scheme, part) in zip(axes, schemes, strict=True):
        for penalty, rows in part.groupby("penalty", sort=False):
            at, spread = penalties.index(penalty), rows[f"{metric}_sd"].fillna(0)
            heights = rows["position"] + 0.6 * ((at + 0.5) / len(penalties) - 0.5)
            panel.hlines(
                heights,
                rows[metric] - spread,
                rows[metric] + spread,
                color=COLOURS[at],
                label=f"{penalty}: SD",
            )
            [marks[penalty]] = panel.plot(rows[metric], heights, "o", color=COLOURS[at], ms=5, label=penalty)
        panel.axvline(0, color="0.6", lw=1)
        panel.set_yticks(range(len(names)), names if panel is axes[0] else [])
        panel.set(xlim=(min(scores[metric].min(), 0) - 0.06, 1.03), ylim=(len(names) - 0.5, -0.5))
        panel.set_xlabel(TITLES[metric])
        panel.set_title(SCHEME_TITLES[scheme], fontsize=10)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=len(marks), frameon=False)
    return figure


def intervals(differences: pd.DataFrame) -> Figure:
    """Each mean difference from genes with its interval; a panel for each scheme."""
    suffixes = np.where(differences["baseline"] == "gene", "", " vs its genes")
    positions, labels = pd.factorize(differences["representation"] + suffixes)
    schemes = differences.assign(position=positions).groupby("scheme", sort=False)
    figure, axes = panels(len(schemes), height=1.2 + 0.25 * len(labels))
    for panel, (scheme, rows) in zip(axes, schemes, strict=True):
        panel.axvline(0, color="0.6", lw=1)
        panel.hlines(rows["position"], rows["low"], rows["high"], color=COLOURS[0])
        panel.plot(rows["difference"], rows["position"], "o", color=COLOURS[0], ms=5)
        panel.set_yticks(range(len(labels)), labels if panel is axes[0] else [])
        panel.set(ylim=(len(labels) - 0.5, -0.5), xlabel="Difference in MCC")
        panel.set_title(SCHEME_TITLES[scheme], fontsize=10)
    return figure


def all_against_all(comparisons: pd.DataFrame) -> Figure:
    """Figure S9, for one scheme: each row's representation less each column's."""
    names = list(dict.fromkeys([*comparisons["baseline"], *comparisons["representation"]]))
    figure, [panel] = panels(height=1.6 + 0.4 * len(names))
    values = np.full((len(names),) * 2, np.nan)
    for test in comparisons.dropna(subset="difference").itertuples():
        places = names.index(test.representation), names.index(test.baseline)
        for (row, column), value in ((places, test.difference), (places[::-1], -test.difference)):
            values[row, column] = value
            panel.text(
                column,
                row,
                f"{value:+z.2f}{'*' * (test.p_bonferroni <= 0.05)}",
                ha="center",
                va="center",
                fontsize=8,
            )
    limit = 1.6 * max(comparisons["difference"].abs().fillna(0).max(), 0.05)  # pale enough for black text
    panel.imshow(values, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    panel.set_xticks(range(len(names)), names, rotation=30, ha="right")
    panel.set_yticks(range(len(names)), names)
    return figure


def stability(within: pd.DataFrame, between: pd.DataFrame) -> Figure | None:
    """Figure 4, with the chance-corrected index beside the paper's two measures."""
    measures = [
        (within, "auc_of_proportion", "AUC of proportion"),
        (within, "nogueira", "Nogueira's index"),
        (between, "jaccard", "Overlap within pairs"),
    ]
    if not (measures := [measure for measure in measures if measure[0][measure[1]].notna().any()]):
        return None
    names = list(dict.fromkeys([*within["representation"], *between["representation"]]))
    figure, axes = panels(len(measures), height=1.2 + 0.3 * len(names))
    for panel, (table, column, title) in zip(axes, measures, strict=True):
        _boxes(panel, [table[column][table["representation"] == name].dropna() for name in names])
        panel.set_yticks(range(len(names)), names if panel is axes[0] else [])
        panel.set(ylim=(len(names) - 0.5, -0.5), xlabel=title)
    return figure


def _boxes(panel: Axes, groups: list[pd.Series]) -> None:
    for position, values in enumerate(groups):
        if len(values):
            low, median, high = values.quantile([0.25, 0.5, 0.75])
            panel.barh(position, high - low, 0.6, low, color="0.88")
            panel.vlines(median, position - 0.3, position + 0.3, color="0.2")
            panel.plot(values, np.full(len(values), position), "o", color=COLOURS[0], ms=3)
    panel.use_sticky_edges = False
