"""Tests of whether groups of samples differ."""

from dataclasses import asdict, dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from dr_models.errors import UserError
from dr_models.numerics.fdr import benjamini_hochberg
from dr_models.numerics.permanova import centroid_distances, permanova

MAX_PAIRWISE_GROUPS = 20
_RESULT = ["f", "r2", "p", "df_between", "df_within", "ss_between", "ss_within"]


@dataclass(frozen=True)
class Design:
    """What is compared. A row is one patient in one group; groups are only ever shuffled within a stratum."""

    groups: pd.Series
    strata: np.ndarray  # one for each patient who is in several groups, and one for all the others
    explanation: str = "Samples are taken to be independent."

    @classmethod
    def of(
        cls, scores: pd.DataFrame, groups: pd.Series, patients: pd.Series
    ) -> tuple[pd.DataFrame, "Design"]:
        """The mean scores of each patient in each group, and their design."""
        if patients.is_unique:
            return scores, cls(groups, np.zeros(len(groups), int))
        means = scores.groupby([patients.to_numpy(), groups.to_numpy()], sort=False).mean()
        patients, groups = (pd.Series(means.index.get_level_values(level)) for level in (0, 1))
        if len(means) <= groups.nunique():
            raise UserError(
                f"The samples come from {patients.nunique()} patients, one in each group, so no difference "
                "can be tested. If the column of patients means something else, pass --patient none."
            )
        strata = pd.factorize(patients.where(patients.duplicated(keep=False)))[0]
        return means.reset_index(drop=True), cls(
            groups,
            strata,
            f"The {len(scores)} samples come from {patients.nunique()} patients. A patient's samples in one "
            "group are averaged, and those in different groups are compared within the patient.",
        )

    def take(self, rows: pd.Series) -> "Design":
        """Patients who are left in only one group join the others like them."""
        strata = pd.Series(self.strata[rows])
        return Design(self.groups[rows], np.where(strata.duplicated(keep=False), strata, -1))


def overall_tests(
    scores: pd.DataFrame, n_kept: int, design: Design, n_permutations: int, seed: int
) -> pd.DataFrame:
    """The scores on all components have the features' own distances, often in far fewer columns."""
    inputs = {
        "all features": scores,
        f"first {n_kept} components": scores.iloc[:, :n_kept],
        "dispersion": pd.DataFrame(centroid_distances(scores, design.groups)),
    }
    rows = [{"test": name, **_test(values, design, n_permutations, seed)} for name, values in inputs.items()]
    table = pd.DataFrame(rows, columns=["test", *_RESULT])
    if design.groups.value_counts().max() == 2:  # two samples are always equally far from their mean
        table.loc[table["test"] == "dispersion", ["f", "r2", "p"]] = float("nan")
    return table


def pairwise_tests(scores: pd.DataFrame, design: Design, n_permutations: int, seed: int) -> pd.DataFrame:
    """PERMANOVA for each two groups; no rows if there are too many of them."""
    names, rows = sorted(design.groups.unique()), []
    for first, second in combinations(names if len(names) <= MAX_PAIRWISE_GROUPS else [], 2):
        members = design.groups.isin([first, second])
        result = _test(scores[members], design.take(members), n_permutations, seed)
        rows.append({"first": first, "second": second, **result})
    return _with_fdr(pd.DataFrame(rows, columns=["first", "second", "f", "r2", "p"]))


def anova_by_component(scores: pd.DataFrame, design: Design) -> pd.DataFrame:
    """What the groups add to the strata; with one stratum, that is the one-way ANOVA."""
    y, x = (
        (table - table.groupby(design.strata).transform("mean")).to_numpy()
        for table in (scores, pd.get_dummies(design.groups, dtype=float))
    )
    effects, _, df_between, _ = np.linalg.lstsq(x, y, rcond=1e-9)
    between, within = ((x @ effects) ** 2).sum(axis=0), ((y - x @ effects) ** 2).sum(axis=0)
    df_within = len(y) - len(set(design.strata)) - df_between
    with np.errstate(divide="ignore", invalid="ignore"):
        f = between * df_within / (within * df_between)
    return _with_fdr(
        pd.DataFrame({"component": scores.columns, "f": f, "p": stats.f.sf(f, df_between, df_within)})
    )


def _test(values: pd.DataFrame, design: Design, n_permutations: int, seed: int) -> dict[str, float]:
    """No result where all rows are the same, or each is a group of its own."""
    if (values.max() == values.min()).all() or design.groups.is_unique:
        return {}
    return asdict(permanova(values, design.groups, n_permutations, random_state=seed, strata=design.strata))


def _with_fdr(table: pd.DataFrame) -> pd.DataFrame:
    p = table["p"].dropna().astype(float)
    return table.assign(fdr=pd.Series(benjamini_hochberg(p.to_numpy()), p.index))
