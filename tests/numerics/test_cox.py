import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from dr_models import UserError, cox_wald
from dr_models.numerics.cox import concordance, cox_coefficients


def tied_outcome(rng, n):
    return rng.integers(0, 8, n).astype(float), rng.random(n) < 0.7


def efron_deviance(beta, x, time, event):
    """Straight from the definition."""
    risk, total = beta * x, 0.0
    for moment in np.unique(time[event]):
        at_risk, dying = time >= moment, event & (time == moment)
        total -= risk[dying].sum()
        for gone in np.arange(dying.sum()) / dying.sum():
            total += logsumexp(risk[at_risk], b=1 - gone * dying[at_risk])
    return total


def test_matches_coxph(shared):
    folder = shared / "reference" / "dlbcl"
    x, clinical, expected = (
        pd.read_csv(folder / name, index_col=0)
        for name in ("expression.csv.gz", "survival.csv", "cox_all240.csv.gz")
    )
    fits = cox_wald(x, clinical["time"], clinical["status"])
    assert fits.index.equals(expected.index)
    np.testing.assert_allclose(fits, expected[["beta", "se", "z", "p"]], atol=1e-5, rtol=0)


def test_joint_model_and_concordance_match_r(shared):
    folder = shared / "reference" / "dlbcl"
    expected = json.loads((folder / "spca_split01.json").read_text())
    table = pd.read_csv(folder / "spca_split01_scores.csv").merge(pd.read_csv(folder / "survival.csv"))
    test, train = (
        (rows[["PC1", "PC2", "PC3"]].to_numpy(), rows["time"].to_numpy(), rows["status"].to_numpy(bool))
        for _, rows in table.groupby("train")
    )
    beta = cox_coefficients(*train)
    np.testing.assert_allclose(beta, list(expected["cox_coef"].values()), atol=1e-6)
    assert concordance(test[0] @ beta, *test[1:]) == pytest.approx(expected["test_concordance"])


@pytest.mark.parametrize("seed", range(8))
def test_maximises_the_likelihood_of_heavy_tailed_genes(seed):
    rng = np.random.default_rng(seed)
    time, event = tied_outcome(rng, 30)
    x = rng.standard_cauchy(30) + time
    best = minimize_scalar(efron_deviance, (-0.01, 0.01), args=(x, time, event)).x
    assert cox_wald(x, time, event)["beta"].item() == pytest.approx(best, abs=1e-6)
    assert cox_coefficients(x[:, None], time, event).item() == pytest.approx(best, rel=1e-3)


def test_z_ignores_units_and_row_order():
    rng = np.random.default_rng(0)
    x, (time, event), order = rng.normal(size=(50, 20)), tied_outcome(rng, 50), rng.permutation(50)
    moved = cox_wald(1e9 - 1e4 * x[order], time[order] ** 2, event[order])
    np.testing.assert_allclose(moved["z"], -cox_wald(x, time, event)["z"], atol=1e-7)


def test_a_huge_outlier_does_not_overflow():
    rng = np.random.default_rng(0)
    time, event = np.arange(40.0), np.ones(40)
    x = np.r_[1e6, rng.normal(size=39) - time[1:] / 10]
    np.testing.assert_allclose(cox_wald(x, time, event), cox_wald(x[1:], time[1:], event[1:]), rtol=1e-6)


def test_a_gene_without_a_finite_estimate_gets_no_rank():
    time, event = np.arange(20.0), np.arange(20) % 4 != 3
    nearly = -time[[1, 0, *range(2, 20)]]
    x = np.column_stack([time, -time, np.full(20, 0.1), ~event, np.full(20, np.nan), nearly])
    assert cox_wald(x, time, event)["z"].notna().tolist() == [False] * 5 + [True]
    assert np.isfinite(cox_coefficients(x[:, :3], time, event)).all()


def test_missing_values_leave_out_only_their_own_samples():
    rng = np.random.default_rng(1)
    x, (time, event) = rng.normal(size=(40, 2)), tied_outcome(rng, 40)
    expected = [cox_wald(x[5:], time[5:], event[5:]).iloc[0], cox_wald(x, time, event).iloc[1]]
    x[:5, 0] = np.nan
    np.testing.assert_allclose(cox_wald(x, time, event), expected)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    risk, (time, event) = rng.integers(0, 5, 40), tied_outcome(rng, 40)
    pairs = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    expected = (np.sign(risk[:, None] - risk)[pairs].mean() + 1) / 2
    assert concordance(risk, time, event) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("time", "event", "cause"),
    [
        ([1, 2, 3], [0, 0, 0], "no events"),
        ([1, -2, 3], [1, 0, 1], "negative"),
        ([1, 2, 3], [1, 2, 2], "1 or True"),
        ([1, 2], [1, 1], "3 samples"),
    ],
)
def test_bad_outcomes_are_named(time, event, cause):
    with pytest.raises(UserError, match=cause):
        cox_wald(np.eye(3), time, event)
