"""Tests of whether groups of samples differ."""

from dataclasses import asdict
from itertools import combinations

import pandas as pd
from scipy import stats

from dr_models.numerics.permanova import centroid_distances, permanova

MAX_PAIRWISE_GROUPS = 20
_RESULT = ["f", "r2", "p", "df_between", "df_within", "ss_between", "ss_within"]


def overall_tests(
    scores: pd.DataFrame, n_kept: int, groups: pd.Series, n_permutations: int, seed: int
) -> pd.DataFrame:
    """The scores on all components have the features' own distances, often in far fewer columns."""
    inputs = {
        "all features": scores,
        f"first {n_kept} components": scores.iloc[:, :n_kept],
        "dispersion": pd.DataFrame(centroid_distances(scores, groups)),
    }
    rows = [{"test": name, **_test(values, groups, n_permutations, seed)} for name, values in inputs.items()]
    table = pd.DataFrame(rows, columns=["test", *_RESULT])
    if groups.value_counts().max() == 2:  # two samples are always equally far from their mean
        table.loc[table["test"] == "dispersion", ["f", "r2", "p"]] = float("nan")
    return table


def pairwise_tests(scores: pd.DataFrame, groups: pd.Series, n_permutations: int, seed: int) -> pd.DataFrame:
    """PERMANOVA for each two groups; no rows if there are too many of them."""
    names, rows = sorted(groups.unique()), []
    for first, second in combinations(names if len(names) <= MAX_PAIRWISE_GROUPS else [], 2):
        members = groups.isin([first, second])
        result = _test(scores[members], groups[members], n_permutations, seed)
        rows.append({"first": first, "second": second, **result})
    return _with_fdr(pd.DataFrame(rows, columns=["first", "second", "f", "r2", "p"]))


def anova_by_component(scores: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    f, p = stats.f_oneway(*(members.to_numpy() for _, members in scores.groupby(groups)))
    return _with_fdr(pd.DataFrame({"component": scores.columns, "f": f, "p": p}))


def _test(values: pd.DataFrame, groups: pd.Series, n_permutations: int, seed: int) -> dict[str, float]:
    """No result where all rows are the same."""
    if (values.max() == values.min()).all():
        return {}
    return asdict(permanova(values, groups, n_permutations, random_state=seed))


def _with_fdr(table: pd.DataFrame) -> pd.DataFrame:
    p = table["p"].dropna().astype(float)
    return table.assign(fdr=pd.Series(stats.false_discovery_control(p), p.index))
