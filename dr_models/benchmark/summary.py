"""What a benchmark found, in a few sentences and one table."""

import pandas as pd

from dr_models.benchmark.representations import COVERED
from dr_models.benchmark.settings import BATCHES, PAIR, BenchmarkSettings
from dr_models.benchmark.statistics import by_scheme, headline
from dr_models.phenotype.folds import LEAVE_ONE_OUT
from dr_models.phenotype.metrics import TITLES
from dr_models.phenotype.penalties import SELECTED, WEIGHTED_RIDGE
from dr_models.report.markdown import escaped

# In the order of the verdicts: a score across cohorts says most about a new one.
SCHEME_TITLES = {
    LEAVE_ONE_OUT: "Leaving one study out",
    BATCHES: "Across a file's batches",
    PAIR: "Across paired studies",
    "train90": "90% training",
    "train20": "20% training",
}
DIFFERENCES = "Mean difference from genes in MCC, or in r where marked, with its 95% interval"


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
            f"{name} was trained on {rows['n_seen'].sum()} of the scored samples, in {len(rows)} study(ies); "
            "see n_seen. Its scores there may be optimistic. Train with data.exclude_studies to avoid that."
        )
    return notes


def verdicts(scores: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    """For each scheme: what did best, and what differs from genes by more than chance."""
    sentences = []
    for scheme, metric, part in sorted(
        by_scheme(headline(scores)), key=lambda each: list(SCHEME_TITLES).index(each[0])
    ):
        table = part.pivot(index=["study", "trained_on"], columns="representation", values=metric)
        table = table[part["representation"].unique()]
        # Means are comparable only over the same studies.
        shared = table.dropna() if len(table.dropna()) else table.dropna(axis=1)
        if shared.empty:
            continue
        means = shared.mean()
        best = " and ".join(means.index[means >= means.max() - 1e-9])
        sentence = f"{SCHEME_TITLES[scheme]}: {best} did best over {len(shared)} test(s)"
        sentence += f", with a mean {TITLES[metric]} of {means.max():.3f}"
        if "gene" in means and means["gene"] < means.max() - 1e-9:
            sentence += f", against {means['gene']:.3f} for all genes"
        tests = differences[
            differences[["scheme", "baseline", "metric"]].eq([scheme, "gene", metric]).all(axis=1)
        ]
        sentences.append(f"{sentence}.{_significance(tests.dropna(subset='p_bonferroni'))}")
    return sentences + _on_weighted_ridge(scores)


def _on_weighted_ridge(scores: pd.DataFrame) -> list[str]:
    genes = scores[scores["representation"] == "gene"]
    table = genes.pivot(index=["scheme", "study", "trained_on"], columns="penalty", values="mcc")
    if not {SELECTED, WEIGHTED_RIDGE} <= set(table):
        return []
    gains = (table[WEIGHTED_RIDGE] - table[SELECTED]).dropna().groupby("scheme").mean()
    listed = "; ".join(
        f"{title.lower()}, {gains[scheme]:+.3f}" for scheme, title in SCHEME_TITLES.items() if scheme in gains
    )
    return [
        f"Those figures are the selected penalty's. On genes, the weighted ridge's MCC differs from it by: "
        f"{listed}."
    ]


def _significance(tests: pd.DataFrame) -> str:
    if tests.empty:
        return ""
    clear = tests[tests["p_bonferroni"] <= 0.05]
    better, worse = (", ".join(clear["representation"][sign * clear["difference"] > 0]) for sign in (1, -1))
    return f" Better than genes at a corrected p of 0.05: {better or 'none'}. Worse: {worse or 'none'}."


def difference_table(differences: pd.DataFrame) -> pd.DataFrame:
    """Representations by schemes, with each mean difference in MCC, or in r, and its interval as text."""
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in differences.dropna(subset="difference").itertuples():
        against = "the genes it covers" if row.baseline.startswith(COVERED) else "all genes"
        interval = "" if pd.isna(row.low) else f" ({row.low:+.3f} to {row.high:+.3f})"
        cell = cells.setdefault((row.representation, against), {})
        cell[SCHEME_TITLES[row.scheme] + " (r)" * (row.metric == "r")] = f"{row.difference:+.3f}{interval}"
    rows = [{"Representation": name, "Against": against} | cell for (name, against), cell in cells.items()]
    return pd.DataFrame(rows).fillna("")


def summary_markdown(scores: pd.DataFrame, differences: pd.DataFrame, settings: BenchmarkSettings) -> str:
    paragraphs = list(map(escaped, [*cautions(scores, settings), *verdicts(scores, differences)]))
    if len(table := difference_table(differences)):
        rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
        paragraphs.append(f"{DIFFERENCES} over studies or groups:")
        paragraphs.append("\n".join(f"| {' | '.join(map(escaped, row))} |" for row in rows))
    return "\n\n".join(paragraphs) + "\n"
