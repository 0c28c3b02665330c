"""Simulated genes and survival times. The sizes are the paper's; correlations and effects are ours."""

import numpy as np

from dr_models.analysis.survival.outcome import Outcome
from dr_models.analysis.survival.splits import draw_splits
from dr_models.analysis.survival.validation import Results, SurvivalSettings, validate_split

N_MODULES = 50
LOG_HAZARD_RATIOS = (1.0, 0.75, 0.5)  # per SD of the first modules' factors
WEIBULL_RATE, WEIBULL_SHAPE = 0.1, 1.5
MEAN_CENSORING_TIME = 12.0


def simulate_study(n_samples: int, n_genes: int, rng: np.random.Generator) -> tuple[np.ndarray, Outcome]:
    """Standard normal genes in modules, within which correlations range from -1 to 1.

    Gene j belongs to module j % N_MODULES. Times follow a Weibull Cox model, drawn by inverting
    its cumulative hazard (Bender, Augustin and Blettner 2005).
    """
    factors = rng.standard_normal((n_samples, N_MODULES))
    loadings = rng.uniform(-1, 1, n_genes)
    noise = rng.standard_normal((n_samples, n_genes))
    genes = factors[:, np.arange(n_genes) % N_MODULES] * loadings + noise * np.sqrt(1 - loadings**2)
    hazard = WEIBULL_RATE * np.exp(factors[:, : len(LOG_HAZARD_RATIOS)] @ LOG_HAZARD_RATIOS)
    death = (rng.exponential(size=n_samples) / hazard) ** (1 / WEIBULL_SHAPE)
    censoring = rng.exponential(MEAN_CENSORING_TIME, n_samples)
    return genes, Outcome(np.minimum(death, censoring), death <= censoring)


def validate_replicate(n_samples: int, n_genes: int, number: int, settings: SurvivalSettings) -> Results:
    """A fresh study, split once."""
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=[number]))
    genes, outcome = simulate_study(n_samples, n_genes, rng)
    [training] = draw_splits(outcome.event, 1, int(rng.integers(2**31)))
    return validate_split(genes, outcome, training, number, settings)
