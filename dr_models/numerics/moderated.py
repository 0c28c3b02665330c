"""Linear models for many features at once, with variances that borrow from each other (Smyth 2004)."""

import numpy as np
from scipy.special import digamma, polygamma


def squeeze_variances(variances: np.ndarray, df: float) -> tuple[np.ndarray, float]:
    """The posterior variances and the prior's degrees of freedom, as limma's `squeezeVar` gives them."""
    variances = np.asarray(variances, np.float64)
    if len(variances) < 3:  # too few to learn a prior from
        return variances, 0.0
    # A constant feature would have a log of minus infinity.
    floored = np.maximum(variances, 1e-5 * (np.median(variances) or 1))
    logs = np.log(floored) - digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - polygamma(1, df / 2)
    if excess <= 0:  # they differ no more than sampling explains
        return np.full_like(variances, floored.mean()), np.inf
    prior_df = 2 * _inverse_trigamma(excess)
    prior = np.exp(logs.mean() + digamma(prior_df / 2) - np.log(prior_df / 2))
    return (df * variances + prior_df * prior) / (df + prior_df), prior_df


def _inverse_trigamma(target: float) -> float:
    """By Newton's method on the reciprocal, which is nearly a straight line."""
    root = 0.5 + 1 / target
    for _ in range(50):
        value = polygamma(1, root)
        root += (step := value * (1 - value / target) / polygamma(2, root))
        if abs(step) < 1e-8 * root:
            break
    return float(root)
