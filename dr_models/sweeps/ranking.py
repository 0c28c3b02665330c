"""The table of a sweep's trials."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from dr_models.storage.files import write_table

# Scores can be compared only between trials that agree in these.
_GROUP = ["model", "size", "validation_rows"]
_GAIN_GROUP = ["scored_on"]  # gains over the genes compare across models and sizes
_FIGURES = ["best_epoch", "n_credible", "n_single_gene", "explained_variance", "seconds"]


def rank_trials(sweep: Path) -> pd.DataFrame:
    """Write and return the table of trials, best first among those that can be compared."""
    records = {path.parent.name: json.loads(path.read_bytes()) for path in sweep.glob("*/trial.json")}
    table = pd.DataFrame([_row(int(number), records[number]) for number in sorted(records, key=int)])
    if "score" in table:
        group, figure = (_GAIN_GROUP, "gain") if "gain" in table else (_GROUP, "score")
        ranks = table.groupby(group)[figure].rank(method="first", ascending=figure == "score")
        table.insert(0, "rank", ranks.astype("Int64"))
        table = table.sort_values([*group, "rank", "trial"], ignore_index=True)
    varied = [name for name in table if name.startswith("=") and table[name].nunique(dropna=False) > 1]
    hidden = ["validation_rows", *_GAIN_GROUP]
    table = table.drop(columns=[n for n in table if n in hidden or (n[0] == "=" and n not in varied)])
    table = table.rename(columns={name: "model" if name == "=model" else name[1:] for name in varied})
    table = table.loc[:, ~table.columns.duplicated()]
    write_table(sweep / "ranking.tsv", table)
    return table


def _row(number: int, record: dict[str, Any]) -> dict[str, Any]:
    overrides = (override.lstrip("+~").partition("=") for override in record["overrides"])
    return {
        "trial": number,
        **{key: record[key] for key in _GROUP + _GAIN_GROUP if key in record},
        **{f"={key}": value for key, _, value in overrides},
        **record.get("gains", {}),
        **record.get("validation", {}),
        **{key: record[key] for key in (*_FIGURES, "error") if key in record},
    }
