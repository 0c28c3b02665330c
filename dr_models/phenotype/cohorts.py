"""The studies or batches that a study's samples come from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dr_models.data.tables import with_names
from dr_models.errors import UserError, examples
from dr_models.numerics.linear import orthonormal_basis
from dr_models.phenotype.folds import cohort_splits
from dr_models.phenotype.labels import Labels, varies

COLUMNS = ("study", "dataset", "cohort", "batch")  # the first that varies is the one held out
_UNNAMED = "unknown"


@dataclass(frozen=True)
class Cohorts:
    column: str
    names: tuple[str, ...]
    codes: np.ndarray  # each sample's position in `names`


def find_cohorts(annotations: pd.DataFrame, labels: Labels, column: str | None = None) -> Cohorts | None:
    """From this column, or from the usual ones. An outcome that any of them gives away is refused."""
    table, found = with_names(annotations, COLUMNS), []
    for name in [] if column == "none" else [column] if column else table.columns.intersection(COLUMNS):
        cells = (annotations if column else table)[name].replace("", _UNNAMED)
        _, first, codes = np.unique(cells.str.casefold(), return_index=True, return_inverse=True)
        # Clinicians also call a study's arms cohorts, and an id for each patient names no batch.
        is_arm = name == "cohort" and cells.str.casefold().equals(annotations["label"].str.casefold())
        if len(first) > 1 and (column or not (is_arm or len(first) > labels.patients.max())):
            found.append(Cohorts(name, tuple(cells.iloc[first]), codes))
            _refuse_confounded(found[-1], labels)
    if column not in (None, "none") and not found:
        raise UserError(f"all samples have the same '{column}', so none can be held out. Leave --cohort out.")
    return min(found, key=lambda each: 0 if column else COLUMNS.index(each.column), default=None)


def _refuse_confounded(cohorts: Cohorts, labels: Labels) -> None:
    targets = labels.targets()
    within = targets - pd.DataFrame(targets).groupby(cohorts.codes).transform("mean").to_numpy()
    if orthonormal_basis(within, targets).shape[1] < max(labels.n_classes - 1, 1):
        column, how = cohorts.column, "some classes never meet" if labels.n_classes else "it never varies"
        raise UserError(
            f"the label is just the {column}: {how} within one {column} ({examples(cohorts.names)}), so a "
            f"model would learn the {column} and not the biology. Add a {column} that holds both sides, or "
            f"choose other classes. If the column '{column}' names no technical batch, pass --cohort none."
        )


def can_hold_out(labels: Labels) -> bool:
    """Whether, whichever cohort is held out, the outcome varies within one of those that are left."""
    if (codes := labels.cohorts) is None:
        return False
    return all(
        any(varies(labels.y[train][codes[train] == code]) for code in np.unique(codes[train]))
        for train, _ in cohort_splits(labels)
    )
