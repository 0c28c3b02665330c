"""What a benchmark found, in a few sentences and one table."""

import pandas as pd

from dr_models.benchmark.representations import COVERED
from dr_models.benchmark.settings import BATCHES, PAIR, SCHEMES, TRANSFERS, BenchmarkSettings
from dr_models.benchmark.statistics import by_scheme, headline
from dr_models.phenotype.folds import LEAVE_ONE_OUT
from dr_models.phenotype.metrics import TITLES
from dr_models.phenotype.penalties import SELECTED, WEIGHTED_RIDGE
from dr_models.report.markdown import escaped
from dr_models.report.sentences import counted, listed

# In the order of the verdicts: a score across cohorts says most about a new one.
SCHEME_TITLES = {
    LEAVE_ONE_OUT: "Leaving one study out",
    BATCHES: "Across a file's batches",
    PAIR: "Across paired studies",
    "train90": "90% training",
    "train20": "20% training",
}


def cautions(scores: pd.DataFrame, settings: BenchmarkSettings) -> list[str]:
    notes = []
    if settings.as_published:
        notes.append(
            "These figures are optimistic. With protocol=paper, LOL and CCA see the test labels, the penalty "
            "is picked on the test result, and a patient's samples can be on both sides of a split."
        )
    for name, rows in scores[scores["n_seen"] > 0].groupby("representation", sort=False):
        rows = rows.drop_duplicates("study")
        notes.append(
            f"{name} was trained on {rows['n_seen'].sum()} of the scored samples, in "
            f"{counted(len(rows), 'study', 'studies')}; see n_seen. Its scores there may be optimistic. "
            "Train with data.exclude_studies to avoid that."
        )
    return notes


def verdicts(scores: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    """For each scheme: what did best, and what differs from genes by more than chance."""
    sentences = []
    for scheme, metric, part in by_scheme(headline(scores)):
        table = part.pivot(index=["study", "trained_on"], columns="representation", values=metric)
        table = table[part["representation"].unique()]
        # Means are comparable only over the same studies.
        shared = table.dropna() if len(table.dropna()) else table.dropna(axis=1)
        if shared.empty:
            continue
        tests = differences[
            differences[["scheme", "baseline", "metric"]].eq([scheme, "gene", metric]).all(axis=1)
        ]
        sentences.append((scheme, _best(shared, scheme, metric) + _significance(tests)))
    sentences.sort(key=lambda each: list(SCHEME_TITLES).index(each[0]))
    return [sentence for _, sentence in sentences] + _on_weighted_ridge(scores)


def _best(table: pd.DataFrame, scheme: str, metric: str) -> str:
    """`table` is tests x representations."""
    means = table.mean()
    best = means.index[means >= means.max() - 1e-9]
    names = listed("the genes" if name == "gene" else name for name in best)
    verb = "scored" if len(means) == 1 else "did best, with" if len(best) == 1 else "did best alike, with"
    score = f"{TITLES[metric]} {means.max():.3f} on {table.index[0][0]}"
    if len(table) > 1:
        tests = (
            counted(len(table), "test") if scheme in TRANSFERS else counted(len(table), "study", "studies")
        )
        score = f"a mean {TITLES[metric]} of {means.max():.3f} over {tests}"
    genes = f" The genes scored {means['gene']:.3f}." if "gene" in means and "gene" not in best else ""
    return f"{_opening(scheme)}, {names} {verb} {score}.{genes}"


def _opening(scheme: str) -> str:
    return f"{'With ' * (scheme in SCHEMES)}{SCHEME_TITLES[scheme]}"


def _on_weighted_ridge(scores: pd.DataFrame) -> list[str]:
    genes = scores[scores["representation"] == "gene"]
    table = genes.pivot(index=["scheme", "study", "trained_on"], columns="penalty", values="mcc")
    if not {SELECTED, WEIGHTED_RIDGE} <= set(table):
        return []
    gains = (table[WEIGHTED_RIDGE] - table[SELECTED]).dropna().groupby("scheme").mean()
    each = listed(f"{gains[name]:+z.3f} {_opening(name).lower()}" for name in SCHEME_TITLES if name in gains)
    return [
        "For two classes, those scores are from the paper's classifier with its selected penalty. On the "
        f"genes, the weighted ridge changes the MCC by {each}."
    ]


def _significance(tests: pd.DataFrame) -> str:
    if tests.empty:
        return ""
    if 2.0 ** (1 - tests["n"].max()) * tests["p_value"].count() > 0.05 or tests["p_value"].isna().all():
        return " There are too few studies to test the differences."  # even the least possible p would fail
    clear = tests[tests["p_bonferroni"] <= 0.05]
    sides = {"better": clear["difference"] > 0, "worse": clear["difference"] < 0}
    found = [
        f"{listed(clear['representation'][rows])} did {side}" for side, rows in sides.items() if rows.any()
    ]
    return f" At a corrected p of 0.05, {', and '.join(found) or 'none did better or worse'} than the genes."


def about_differences(differences: pd.DataFrame) -> str:
    """The caption of `difference_table`."""
    metric = "MCC, or in r where marked" if (differences["metric"] == "r").any() else "MCC"
    intervals = " Brackets hold 95% intervals over studies or groups." * bool(differences["low"].count())
    return f"The mean difference from the genes in {metric}.{intervals}"


def difference_table(differences: pd.DataFrame) -> pd.DataFrame:
    """Representations by schemes, with each mean difference in MCC, or in r, and its interval as text."""
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in differences.dropna(subset="difference").itertuples():
        against = "the genes it covers" if row.baseline.startswith(COVERED) else "all genes"
        interval = "" if pd.isna(row.low) else f" ({row.low:+z.3f} to {row.high:+z.3f})"
        cell = cells.setdefault((row.representation, against), {})
        cell[SCHEME_TITLES[row.scheme] + " (r)" * (row.metric == "r")] = f"{row.difference:+z.3f}{interval}"
    rows = [{"Representation": name, "Against": against} | cell for (name, against), cell in cells.items()]
    return pd.DataFrame(rows).fillna("")


def summary_markdown(scores: pd.DataFrame, differences: pd.DataFrame, settings: BenchmarkSettings) -> str:
    paragraphs = list(map(escaped, [*verdicts(scores, differences), *cautions(scores, settings)]))
    if len(table := difference_table(differences)):
        rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
        paragraphs.append(about_differences(differences))
        paragraphs.append("\n".join(f"| {' | '.join(map(escaped, row))} |" for row in rows))
    return "\n\n".join(paragraphs) + "\n"
