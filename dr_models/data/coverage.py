"""How many of an encoder's genes a study must have."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dr_models.errors import UserError, examples

MIN_COVERAGE = 0.5
_ENOUGH_GENES = 5500  # half of those that most platforms share; a longer list of genes needs no more


def genes_needed(n_genes: int) -> int:
    return min(math.ceil(MIN_COVERAGE * n_genes), _ENOUGH_GENES)


def check_coverage(found: np.ndarray, wanted: Sequence[str], given: Iterable[object]) -> None:
    """Refuse data in which too few of the `wanted` genes were `found`."""
    if found.sum() < (needed := genes_needed(len(wanted))):
        absent = (gene for gene, is_found in zip(wanted, found, strict=True) if not is_found)
        raise UserError(
            f"The data cover {found.sum()} of the encoder's {len(wanted)} genes ({found.mean():.0%}); "
            f"it needs {needed}. It lacks {examples(absent)}, and the data have {examples(given)}. "
            "Map probes or other ids with --probes; if those are samples, transpose the data."
        )
