"""The covariates that an analysis adjusts for."""

import logging
from collections.abc import Sequence

import pandas as pd

from dr_models.data.covariates import covariate_matrix
from dr_models.errors import UserError, examples

log = logging.getLogger(__name__)


def checked_covariates(
    annotations: pd.DataFrame, columns: Sequence[str], n_patients: int, source: object
) -> pd.DataFrame:
    """Samples x terms, with NaN where a value is unknown; refused if no model could be fitted on them."""
    table = covariate_matrix(annotations, columns, source)
    if not (table.nunique() > 1).any():
        raise UserError(f"{source}: --adjust names {examples(columns)}, which is the same in every sample.")
    if table.shape[1] > n_patients / 3:
        raise UserError(
            f"{source}: --adjust gives {table.shape[1]} terms ({examples(table.columns, 3)}), too many for "
            f"{n_patients} patients. Leave out the columns that have many categories."
        )
    if n_unknown := table.isna().any(axis=1).sum():
        log.warning("%d samples lack a covariate; the training rows' mean stands in for it.", n_unknown)
    return table
