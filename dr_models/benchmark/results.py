"""From the records of single runs to tidy tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from dr_models.benchmark.index import Problem
from dr_models.benchmark.plan import Experiment
from dr_models.benchmark.protocol import REAL, run_names
from dr_models.benchmark.settings import PAIR
from dr_models.benchmark.statistics import selection_stability
from dr_models.benchmark.store import Store
from dr_models.data.genes import gene_keys
from dr_models.phenotype.metrics import METRICS, lead_metric
from dr_models.phenotype.penalties import L1_RATIOS, SELECTED

Row = dict[str, Any]
_STABILITY = ["study", "representation", "n_models", "mean_selected", "auc_of_proportion", "nogueira"]
_SELECTION = ["study", "representation", "predictor", "frequency"]
_OVERLAP = ["study", "other_study", "representation", "n_in_both", "n_in_either", "jaccard"]


@dataclass(frozen=True)
class Results:
    scores: pd.DataFrame  # by study, representation, penalty, scheme and the study `trained_on`
    stability: pd.DataFrame  # of the lasso's selection, by study and representation
    selection: pd.DataFrame  # the share of lasso models that select each predictor, by its name
    pair_overlap: pd.DataFrame  # between the lasso models of paired studies
    problems: list[Problem]


def collect(experiments: Sequence[Experiment], store: Store, problems: list[Problem]) -> Results:
    count_seen = cache(lambda encoder, study: int(encoder.seen(study.expression).sum()))
    scores, stability, selection, pair_supports, overlaps = [], [], [], {}, []
    for each in experiments:
        records, runs = store.records(each.key), run_names(each.scheme, each.settings)
        if not records.keys() >= set(runs):
            continue
        real = [records[run] for run in runs if run.startswith(REAL)]
        permuted = [records[run] for run in runs if not run.startswith(REAL)]
        study, representation = each.studies[-1], each.representation
        where = {"study": study.id, "representation": representation.name}
        n_predictors = max(record["n_predictors"] for record in real)
        facts = {
            "n_samples": len(study.y),
            "n_predictors": n_predictors,
            "n_seen": count_seen(representation.encoder, study) if representation.kind == "encoder" else 0,
            "pair_id": study.pair_id.casefold(),
            "trained_on": each.trained_on,
            "harmonise": each.harmonise,
            "protocol": each.settings.protocol,
            "optimistic": each.settings.as_published,
        }
        for penalty, row in _score_rows(real, permuted, each.settings.as_published).items():
            scores.append(where | {"penalty": penalty, "scheme": each.scheme} | row | facts)
        if not (supports := [support for record in real for support in record["supports"]]):
            continue
        if each.scheme != PAIR:
            stability.append(where | selection_stability(supports, n_predictors))
            counts = Counter(name for support in supports for name in support).most_common()
            selection += [where | {"predictor": name, "frequency": n / len(supports)} for name, n in counts]
        elif len(supports) == 2:  # both studies' selections, among the predictors that the first one gave
            overlaps.append([each.trained_on, study.id, representation.name, *_overlap(*supports)])
        else:
            pair_supports[each.studies[0].id, study.id, representation.name] = supports[0]
    return Results(
        pd.DataFrame(scores),
        pd.DataFrame(stability, columns=_STABILITY),
        pd.DataFrame(selection, columns=_SELECTION),
        pd.DataFrame(_pair_overlaps(pair_supports) + overlaps, columns=_OVERLAP),
        problems,
    )


def _score_rows(real: list[Row], permuted: list[Row], as_published: bool) -> dict[str, Row]:
    """By penalty: each metric's mean over the repeats, and the permutation test of the MCC, or of r."""
    rows = {}
    for penalty in real[0]["scores"]:
        first = real[0]["scores"][penalty]
        repeats, lead = (
            {name: np.array([run["scores"][penalty][name] for run in real]) for name in first},
            lead_metric(first),
        )
        null = real[0].get("null", {}).get(penalty) or [run["scores"][penalty][lead] for run in permuted]
        rows[penalty] = (
            dict.fromkeys(METRICS, np.nan)
            | {name: values.mean() for name, values in repeats.items()}
            | {
                "p_value": _p_value(repeats[lead], np.array(null), as_published),
                f"{lead}_sd": repeats[lead].std(ddof=1) if len(real) > 1 else np.nan,
                "n_repeats": len(real),
                "n_permutations": len(null),
            }
        )
    if as_published and (tuned := [rows[penalty] for penalty in L1_RATIOS if penalty in rows]):
        highest = {name: max(row[name] for row in tuned) for name in METRICS}
        rows[SELECTED] = max(tuned, key=lambda row: row["mcc"]) | highest
    return rows


def _p_value(repeats: np.ndarray, null: np.ndarray, as_published: bool) -> float:
    if not len(null):
        return np.nan
    if as_published:
        return float(np.mean(null >= repeats.mean() - 1e-12))
    # One repeat, since a mean over many varies less than the single cross-validations of the null do.
    return (int((null >= repeats[0] - 1e-12).sum()) + 1) / (len(null) + 1)


def _pair_overlaps(supports: dict[tuple[str, str, str], list[str]]) -> list[list[Any]]:
    return [
        [first, second, name, *_overlap(support, supports[second, first, name])]
        for (first, second, name), support in supports.items()
        if first < second and (second, first, name) in supports
    ]


def _overlap(first: list[str], second: list[str]) -> tuple[int, int, float]:
    ours, theirs = set(gene_keys(first)), set(gene_keys(second))
    both, either = len(ours & theirs), len(ours | theirs)
    return both, either, both / either if either else np.nan
