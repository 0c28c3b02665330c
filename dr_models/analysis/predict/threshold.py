"""Moving a predictor's threshold for a new cohort, whose platform shifts every sample's score alike."""

from collections.abc import Mapping, Sequence

import numpy as np

from dr_models.errors import UserError, examples
from dr_models.numerics.linear import probabilities

Prevalence = float | str | Mapping[str, float]
_ROUNDS = 50
_LEAST_SAMPLES = 10


def shift_by_reference(scores: np.ndarray, y: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """What to add to the scores, given those of the reference samples and their outcome.

    The cut goes midway between the classes. One class alone did worse than no reference, so all are needed.
    """
    if not classes:
        return np.mean(y - scores)
    if absent := [name for at, name in enumerate(classes) if at not in y]:
        raise UserError(
            f"The reference has no sample of {examples(absent)}. Give at least one of each class, and "
            "better three; or state --prevalence instead."
        )
    members = [scores[y == at] for at in range(len(classes))]
    shift = -np.mean([each.mean(0) for each in members], axis=0)
    # Three classes need not be equally far apart, so move on until each has the same mean probability.
    for _ in range(_ROUNDS if len(classes) > 2 else 0):
        shift -= np.log(sum(probabilities(each + shift).mean(0) for each in members))
    return shift


def shift_by_prevalence(scores: np.ndarray, prevalence: Prevalence, classes: Sequence[str]) -> np.ndarray:
    """What to add to the scores for each class to be called as often as stated."""
    shares = _shares(prevalence, classes)
    if len(scores) < _LEAST_SAMPLES:
        raise UserError(
            f"--prevalence needs a cohort of at least {_LEAST_SAMPLES} samples, and there are {len(scores)}."
        )
    if scores.ndim == 1:
        return -np.quantile(scores, shares[0])
    shift = np.zeros(len(classes))
    for _ in range(_ROUNDS):
        for at, share in enumerate(shares):
            leads = scores[:, at] + shift[at] - np.delete(scores + shift, at, axis=1).max(1)
            shift[at] -= np.quantile(leads, 1 - share)
    return shift


def _shares(prevalence: Prevalence, classes: Sequence[str]) -> np.ndarray:
    """Of every class, from "RA=0.3" or {"RA": 0.3}; one class may be left to take the rest."""
    if not classes:
        raise UserError("A continuous outcome has no prevalence. Give --reference samples instead.")
    example = ",".join(f"{name}={1 / len(classes):.2f}" for name in classes[1:])
    wrong = UserError(
        f"--prevalence is '{prevalence}'. Give the shares of {examples(classes, 10)}, or of all but one, as "
        f"in {example}. Each lies between 0 and 1, and together they make 1."
    )
    pairs = (
        prevalence.items()
        if isinstance(prevalence, Mapping)
        else (part.rpartition("=")[::2] for part in str(prevalence).split(","))
    )
    names, shares = [name.casefold() for name in classes], np.full(len(classes), np.nan)
    try:
        for name, share in pairs:
            shares[names.index(str(name).strip().casefold())] = float(share)
    except ValueError:
        raise wrong from None
    if np.isnan(shares).sum() == 1:
        shares[np.isnan(shares)] = 1 - np.nansum(shares)
    if not (shares.min() > 0 and abs(shares.sum() - 1) < 0.02):
        raise wrong
    return shares / shares.sum()
