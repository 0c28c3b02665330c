"""A fitted linear model, the span of some columns, and a small softmax regression for calibrating."""

from dataclasses import dataclass

import numpy as np

_MAX_STEPS = 100


@dataclass(frozen=True)
class LinearModel:
    """Coefficients on the features' own scale: a vector, or features x classes for three or more classes."""

    coef: np.ndarray
    intercept: float | np.ndarray
    continuous: bool = False

    def scores(self, x: np.ndarray) -> np.ndarray:
        """For samples x features: the value, the log-odds of class 1, or each class's logit."""
        return x @ self.coef + self.intercept

    def probability(self, x: np.ndarray) -> np.ndarray:
        """Of class 1; or samples x classes for three or more."""
        return probabilities(self.scores(x))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.scores(x) if self.continuous else self.probability(x)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """From a vector of log-odds, or from a row of logits for each sample."""
    return np.exp(-np.logaddexp(0, -scores) if scores.ndim < 2 else _log_softmax(scores))


def by_class(probability: np.ndarray) -> np.ndarray:
    """Samples x classes, also where only the second of two classes has its probability given."""
    return np.column_stack([1 - probability, probability]) if probability.ndim == 1 else probability


def orthonormal_basis(columns: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Less the directions that are mere rounding error in the `source` that they were computed from."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > 1e-9 * np.linalg.norm(source)]


def fit_softmax(
    terms: np.ndarray, y: np.ndarray, weights: np.ndarray, prior_sd: np.ndarray, gamma: tuple[float, float]
) -> np.ndarray:
    """The likeliest parameters, where `terms` (samples x classes x parameters) times them are the logits.

    The first has a gamma prior, given as (strength, mode), which keeps it positive and finite. The others
    have normal priors about 0. The problem is convex, and solved by Newton's method.
    """
    strength, mode = gamma
    precision, rows = np.append(0, prior_sd**-2.0), np.arange(len(y))

    def objective(beta: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = _log_softmax(terms @ beta)
        prior = strength * (np.log(beta[0]) - beta[0] / mode) - precision @ beta**2 / 2
        return weights @ log_p[rows, y] + prior, np.exp(log_p)

    beta = np.append(mode, np.zeros(len(prior_sd)))
    best, p = objective(beta)
    for _ in range(_MAX_STEPS):
        centred = terms - np.einsum("ik,ikd->id", p, terms)[:, None]
        gradient = weights @ centred[rows, y] - precision * beta
        flat = (centred * np.sqrt(p * weights[:, None])[:, :, None]).reshape(-1, len(beta))
        curvature = flat.T @ flat + np.diag(precision)
        gradient[0] += strength * (1 / beta[0] - 1 / mode)
        curvature[0, 0] += strength / beta[0] ** 2
        step = np.linalg.solve(curvature, gradient)
        if not gradient @ step > 1e-10:
            break
        while beta[0] + step[0] <= 0 or (trial := objective(beta + step))[0] < best:
            step /= 2
        beta, (best, p) = beta + step, trial
    return beta


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
