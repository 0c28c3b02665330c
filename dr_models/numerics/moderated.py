"""Linear models for many features at once, with variances that borrow from each other (Smyth 2004)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, fdtrc, polygamma, stdtr

from dr_models.numerics.linear import orthonormal_basis

_TRIM = 0.15  # of the features' correlations at each end, as in limma


@dataclass(frozen=True)
class ModeratedFit:
    """The terms of interest in each feature's linear model."""

    effects: np.ndarray  # terms x features
    covariance: np.ndarray  # of the terms, for a variance of 1
    variances: np.ndarray  # moderated
    df: float  # the residuals' and the prior's

    def contrast(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A weighted sum of the terms, its t statistic and its two-sided p."""
        effect = weights @ self.effects
        t = effect / np.sqrt(weights @ self.covariance @ weights * self.variances)
        return effect, t, 2 * stdtr(self.df, -np.abs(t))

    def any_term(self) -> tuple[np.ndarray, np.ndarray]:
        """The F statistic and p for all terms at once."""
        n_terms = len(self.effects)
        f = (self.effects * np.linalg.solve(self.covariance, self.effects)).sum(0) / n_terms / self.variances
        return f, fdtrc(n_terms, self.df, f)


class Confounded(ValueError):
    """The other terms explain a term of interest wholly."""


class NoResiduals(ValueError):
    """There are no more samples than terms."""


def moderated_fit(
    values: np.ndarray,
    terms: np.ndarray,
    covariates: np.ndarray,
    blocks: np.ndarray,
    correlation: float = 0.0,
) -> ModeratedFit:
    """As limma's `lmFit` and `eBayes`. All matrices have a row a sample; an intercept is added.

    Samples of one block have this `correlation`; at 1, each block has a mean of its own.
    """
    design = _with_intercept(terms, covariates)
    sizes = np.linalg.norm(design, axis=0).clip(1e-300)
    unit = design / sizes
    values, design = (_decorrelated(each, blocks, correlation) for each in (values, unit))
    n_terms = terms.shape[1]
    basis = orthonormal_basis(design[:, n_terms:], unit)
    values, own = (each - basis @ (basis.T @ each) for each in (values, design[:, :n_terms]))
    if orthonormal_basis(own, unit).shape[1] < n_terms:
        raise Confounded
    n_means = len(np.unique(blocks)) if correlation == 1 else 0
    if (df := len(values) - n_means - basis.shape[1] - n_terms) < 1:
        raise NoResiduals
    own *= sizes[:n_terms]
    covariance = np.linalg.inv(own.T @ own)
    effects = covariance @ own.T @ values
    variances, prior_df = squeeze_variances(np.square(values - own @ effects).sum(0) / df, df)
    return ModeratedFit(effects, covariance, variances.clip(1e-300), min(df + prior_df, df * len(variances)))


def consensus_correlation(
    values: np.ndarray, terms: np.ndarray, covariates: np.ndarray, blocks: np.ndarray
) -> float:
    """The typical correlation within a block, as limma's `duplicateCorrelation` gives it.

    Each feature's is the one on a fine grid that has the highest restricted likelihood.
    """
    design, sizes = _with_intercept(terms, covariates), np.bincount(blocks)
    design /= np.linalg.norm(design, axis=0).clip(1e-300)
    design = orthonormal_basis(design, design)
    grid = np.linspace(np.arctanh(0.01 - 1 / (sizes.max() - 1)), np.arctanh(0.99), 200)
    deviances = []
    for correlation in np.tanh(grid):
        basis, triangle = np.linalg.qr(_decorrelated(design, blocks, correlation))
        white = _decorrelated(values, blocks, correlation)
        squares = np.square(white - basis @ (basis.T @ white)).sum(0).clip(1e-300)
        log_determinants = (
            np.sum((sizes - 1) * np.log1p(-correlation) + np.log1p((sizes - 1) * correlation))
            + np.log(triangle.diagonal() ** 2).sum()
        )
        deviances.append((len(values) - design.shape[1]) * np.log(squares) + log_determinants)
    best = np.sort(grid[np.argmin(deviances, axis=0)])
    n_trimmed = int(_TRIM * len(best))
    return float(np.tanh(best[n_trimmed : len(best) - n_trimmed].mean()))


def _with_intercept(terms: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    columns = np.hstack([terms, covariates], dtype=float)
    return np.hstack([columns - np.median(columns, axis=0), np.ones((len(columns), 1))])


def _decorrelated(rows: np.ndarray, blocks: np.ndarray, correlation: float) -> np.ndarray:
    sizes = np.bincount(blocks)[blocks, None]
    sums = np.zeros((blocks.max() + 1, rows.shape[1]))
    np.add.at(sums, blocks, rows)
    means = sums[blocks] / sizes
    if correlation == 1:
        return rows - means
    return (rows - means) / np.sqrt(1 - correlation) + means / np.sqrt(1 + (sizes - 1) * correlation)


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
