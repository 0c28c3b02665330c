"""Choosing whether ICA sees standardised genes, or genes that are only centred.

Standardising puts every gene at the same distance from the origin. With few samples, that sphere has
few dimensions, and it cuts off the heavy tails by which ICA finds programs: runs then agree on little.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from dr_models.numerics.ica.consensus_ica import IcaResult, NoCredibleComponent

log = logging.getLogger(__name__)

SCALINGS = ("auto", True, False)
_FEW_SAMPLES = 100
_ENOUGH = 0.8  # of the whitened variance, in the credible components


def with_scaling(
    fit: Callable[[bool], IcaResult], standardize: bool | str, n_samples: int
) -> tuple[IcaResult, bool]:
    """The result of `fit(standardize)`, and whether its genes were standardised.

    "auto" standardises them, unless the samples are few and the runs agree on more without.
    """
    if standardize != "auto" or n_samples >= _FEW_SAMPLES:
        return fit(bool(standardize)), bool(standardize)
    standardised = centred = None
    with suppress(NoCredibleComponent):
        standardised = fit(True)
    if _agreement(standardised) < _ENOUGH:
        try:
            centred = fit(False)
        except NoCredibleComponent:
            if standardised is None:
                raise
    if standardised and _agreement(standardised) >= _agreement(centred):
        return standardised, True
    assert centred
    log.warning(
        "With only %d samples, ICA's runs agree on %.0f%% of the whitened variance of standardised genes, "
        "and on %.0f%% if genes are only centred. The latter is used; set standardize to choose.",
        n_samples,
        100 * _agreement(standardised),
        100 * _agreement(centred),
    )
    return centred, False


def _agreement(result: IcaResult | None) -> float:
    return result.explained_variance / result.whitened_variance if result else 0.0
