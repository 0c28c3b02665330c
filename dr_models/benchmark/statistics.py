"""Comparisons over studies, and the stability of a selection."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dr_models.benchmark.representations import COVERED
from dr_models.benchmark.settings import TRANSFERS
from dr_models.phenotype.index import GROUP_MARK
from dr_models.phenotype.penalties import L1_RATIOS, SELECTED, WEIGHTED_RIDGE

ENOUGH_STUDIES = 3  # for an interval, or a plot with a point for each
_LEADS = ["mcc", "r"]  # of classes, and of a continuous outcome
_TEST = ["n", "difference", "low", "high", "p_value"]


def selection_stability(supports: Sequence[Sequence[str]], n_predictors: int) -> dict[str, float]:
    """The AUC of proportion, and Nogueira's index, which is 0 for predictors drawn at random.

    Both are undefined if nothing is ever selected, and the index also if everything always is.
    """
    n_models = len(supports)
    shares = np.array(list(Counter(name for support in supports for name in support).values())) / n_models
    size = shares.sum()
    by_chance = size * (1 - size / max(n_predictors, 1))
    observed = (shares * (1 - shares)).sum() * n_models / max(n_models - 1, 1)
    return {
        "n_models": n_models,
        "mean_selected": size,
        "auc_of_proportion": shares.mean() if len(shares) else np.nan,
        "nogueira": 1 - observed / by_chance if by_chance > 1e-12 else np.nan,
    }


def without_repeats(scores: pd.DataFrame) -> pd.DataFrame:
    """Leave out an encoder's genes in each scheme where they scored just as all genes did."""
    covered = scores[scores["representation"].str.startswith(COVERED)]
    if covered.empty:
        return scores
    outcome = [
        "study",
        "trained_on",
        "scheme",
        "penalty",
        "n_predictors",
        *scores.columns.intersection(_LEADS),
    ]
    genes = scores[scores["representation"] == "gene"].set_index(outcome).index
    covered = covered.assign(same=covered.set_index(outcome).index.isin(genes))
    return scores.drop(covered.index[covered.groupby(["scheme", "representation"])["same"].transform("all")])


def headline(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows by which representations are compared: the selected penalty's, or the weighted ridge's."""
    scores = without_repeats(scores)
    rank = scores["penalty"].map({SELECTED: 0, WEIGHTED_RIDGE: 1}).fillna(2)
    return scores[rank == rank.groupby([scores["study"], scores["scheme"]]).transform("min")]


def by_scheme(scores: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each scheme, metric and their rows. MCC and r are never averaged together."""
    for metric in (metric for metric in _LEADS if metric in scores):
        for scheme, part in scores.dropna(subset=metric).groupby("scheme", sort=False):
            yield scheme, metric, part


def differences_from_genes(scores: pd.DataFrame) -> pd.DataFrame:
    """Each representation less all genes, and each encoder less the genes that it covers, by scheme."""

    def pairs(names: list[str]) -> Iterable[tuple[str, str]]:
        return (
            (name, other)
            for name in names
            for other in ("gene", COVERED + name)
            if name != "gene" and other in names
        )

    return _between_representations(scores, pairs)


def all_against_all(scores: pd.DataFrame) -> pd.DataFrame:
    """Each representation less each earlier one, as in the paper's Figure S9."""
    return _between_representations(scores, lambda names: (pair[::-1] for pair in combinations(names, 2)))


def _between_representations(
    scores: pd.DataFrame, pairs: Callable[[list[str]], Iterable[tuple[str, ...]]]
) -> pd.DataFrame:
    rows = []
    for scheme, metric, part in by_scheme(headline(scores)):
        table = _by_study(part, "representation", metric)
        for name, baseline in pairs(list(table)):
            labels = {"scheme": scheme, "representation": name, "baseline": baseline, "metric": metric}
            rows.append(labels | paired_test(table[name] - table[baseline]))
    return _with_bonferroni(rows, ["scheme", "representation", "baseline", "metric"])


def differences_between_penalties(scores: pd.DataFrame) -> pd.DataFrame:
    """In MCC: between the tuned penalties, and the weighted ridge less the selected one."""
    rows = []
    for (scheme, name), part in without_repeats(scores).groupby(["scheme", "representation"], sort=False):
        table = _by_study(part, "penalty", "mcc")
        for first, second in [*combinations(L1_RATIOS, 2), (WEIGHTED_RIDGE, SELECTED)]:
            if first in table and second in table:
                labels = {"scheme": scheme, "representation": name, "penalty": first, "baseline": second}
                rows.append(labels | paired_test(table[first] - table[second]))
    return _with_bonferroni(rows, ["scheme", "representation", "penalty", "baseline"])


def paired_test(differences: pd.Series) -> dict[str, float]:
    """The mean, its 95% t interval and Wilcoxon's signed-rank p. Values that share an index count once.

    Two values give no interval, nor do more if it would be wider than the metric's whole range.
    """
    values = differences.dropna().groupby(level=0).mean().to_numpy().round(12)
    test = dict.fromkeys(_TEST, np.nan) | {
        "n": len(values),
        "difference": values.mean() if len(values) else np.nan,
    }
    if len(values) > 1:
        margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
        test["p_value"] = stats.wilcoxon(values[values != 0]).pvalue if values.any() else 1.0
        if len(values) >= ENOUGH_STUDIES and margin <= 1:
            test |= {"low": values.mean() - margin, "high": values.mean() + margin}
    return test


def _by_study(part: pd.DataFrame, columns: str, metric: str) -> pd.DataFrame:
    """Indexed first by the independent unit: the study under all its labellings, or the whole group."""
    studies = part["study"].map(lambda name: str(name).partition(GROUP_MARK)[0])
    part = part.assign(unit=part["pair_id"].where(part["scheme"].isin(TRANSFERS), studies))
    table = part.pivot(index=["unit", "study", "trained_on"], columns=columns, values=metric)
    return table[part[columns].unique()]


def _with_bonferroni(rows: list[dict[str, Any]], labels: list[str]) -> pd.DataFrame:
    """The family is all the tests of a scheme."""
    table = pd.DataFrame(rows, columns=labels + _TEST).astype({"p_value": float})
    n_tests = table.groupby("scheme")["p_value"].transform("count")
    return table.assign(p_bonferroni=(table["p_value"] * n_tests).clip(upper=1))
