import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, StratifiedKFold
from sklearn.utils.estimator_checks import check_estimator

from dr_models import LogisticPathCV, UserError
from dr_models.numerics.logistic import ridge, tuning
from dr_models.numerics.logistic.design import by_feature, make_design
from dr_models.numerics.logistic.sparse import SparsePath
from dr_models.numerics.logistic.tuning import fit_unpenalised, lambda_sequence

pytestmark = pytest.mark.filterwarnings("error:Logistic regression did not converge")
CHECKED = [4, 19, 39, 69, 99]


@pytest.fixture(scope="module")
def reference(shared):
    folder = shared / "reference" / "glmnet"
    labels = pd.read_csv(folder / "y.csv")
    x = pd.read_csv(folder / "x.csv.gz", index_col=0).to_numpy()
    return folder, x, labels["y"].to_numpy(), PredefinedSplit(labels["foldid"])


def awkward_problem(seed, n, p):
    """Correlated features on very different scales, with a constant, a copy and some that are mostly zero."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 3 == 0).astype(int)
    x = rng.normal(size=(n, 4)) @ rng.normal(size=(4, p)) + rng.normal(size=(n, p))
    x[:, 2] += seed % 3 * 4 * y  # up to perfect separation
    x[:, p // 2 :] *= rng.random((n, p - p // 2)) < 0.05
    x = x * 10.0 ** rng.integers(-3, 4, p) + 100
    x[:, 0], x[:, 1] = 0.1, x[:, 2]
    return x, y


def violation(x, y, probability, coef, lam, l1_ratio):
    """The largest failure of the optimality conditions, over the intercept and all features."""
    varies = np.ptp(x, axis=0) > 0
    assert not coef[~varies].any()
    x, beta = x[:, varies], coef[varies] * x[:, varies].std(0)
    slope = (y - probability) @ ((x - x.mean(0)) / x.std(0)) / len(y) - lam * (1 - l1_ratio) * beta
    l1 = lam * l1_ratio
    off = np.where(beta == 0, np.abs(slope) - l1, np.abs(slope - l1 * np.sign(beta)))
    return max(off.max(), abs(np.mean(y - probability)))


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_matches_glmnet(reference, l1_ratio):
    folder, x, y, folds = reference
    model = LogisticPathCV(l1_ratio, folds, tol=1e-9).fit(x, y)
    path = pd.read_csv(folder / f"alpha{l1_ratio}_path.csv")
    tight = pd.read_csv(folder / f"alpha{l1_ratio}_coef_tight.csv.gz", index_col=0).to_numpy()
    chosen = json.loads((folder / "summary.json").read_text())[f"alpha{l1_ratio}"]["cv_fixed_lambda"]
    np.testing.assert_allclose(model.lambdas_, path["lambda"], rtol=1e-9)
    np.testing.assert_allclose(model.coef_path_[CHECKED], tight[1:].T, atol=1e-6, rtol=0)
    np.testing.assert_allclose(model.intercept_path_[CHECKED], tight[0], atol=1e-5, rtol=0)
    np.testing.assert_allclose(model.cv_deviance_, path["cvm_fixed_lambda"], atol=1e-4)
    np.testing.assert_allclose(model.cv_deviance_se_, path["cvsd_fixed_lambda"], atol=1e-4)
    assert model.lambda_min_ == pytest.approx(chosen["lambda_min"])
    assert model.lambda_1se_ == pytest.approx(chosen["lambda_1se"])


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_default_tolerance_reaches_the_objective_of_a_tight_glmnet(reference, l1_ratio):
    folder, x, y, folds = reference
    model = LogisticPathCV(l1_ratio, folds).fit(x, y)
    path = pd.read_csv(folder / f"alpha{l1_ratio}_path.csv")
    eta, beta = model.coef_path_ @ x.T + model.intercept_path_[:, None], model.coef_path_ * x.std(0)
    penalty = l1_ratio * np.abs(beta).sum(1) + (1 - l1_ratio) * (beta**2).sum(1) / 2
    objective = (np.logaddexp(0, eta) - y * eta).mean(1) + model.lambdas_ * penalty
    assert (objective - path["objective"]).max() < 1e-9
    np.testing.assert_allclose(model.cv_deviance_, path["cvm_fixed_lambda"], atol=3e-3)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.1, 0])
@pytest.mark.parametrize(
    ("seed", "n", "p"), [(0, 9, 300), (1, 40, 1500), (2, 60, 50), (3, 120, 12), (5, 30, 800)]
)
def test_every_lambda_is_optimal_over_all_features(seed, n, p, l1_ratio):
    x, y = awkward_problem(seed, n, p)
    model = LogisticPathCV(l1_ratio, cv=3).fit(x, y)
    for lam, coef, intercept in zip(model.lambdas_, model.coef_path_, model.intercept_path_, strict=True):
        assert violation(x, y, expit(x @ coef + intercept), coef, lam, l1_ratio) < 3e-6


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_each_fold_is_optimal_on_its_own_rows_and_scaling(l1_ratio):
    x, y = awkward_problem(3, 45, 3000)
    splits = list(StratifiedKFold(4).split(x, y))
    design = make_design(by_feature(x), np.arange(len(y)), y, splits)
    path = SparsePath(design, l1_ratio, 1e-6)
    for lam in lambda_sequence(design, l1_ratio, 40):
        path.step(lam)
        for fold, (train, _) in enumerate(splits, 1):
            feature, coef = path.models.feature[fold], np.zeros(x.shape[1])
            coef[feature[feature >= 0]] = path.models.beta[fold, feature >= 0]
            coef *= design.inverse_sd[fold]
            probability = expit(path.models.eta[fold, train])
            assert violation(x[train], y[train], probability, coef, lam, l1_ratio) < 2e-6


@pytest.mark.parametrize(
    ("seed", "n", "p", "tol"), [(0, 240, 900, 1e-4), (2, 420, 230, 1e-4), (1, 230, 500, 1e-8)]
)
def test_a_large_ridge_in_a_subspace_is_the_direct_one(seed, n, p, tol, monkeypatch):
    x, y = awkward_problem(seed, n, p)
    design = make_design(by_feature(x), np.arange(n), y, [])
    assert isinstance(ridge.ridge_path(design, tol), ridge._SubspacePath)
    estimator = LogisticPathCV(0, cv=3, tol=tol, n_lambdas=20, lambda_min_ratio=1e-6)
    model, unpenalised = clone(estimator).fit(x, y), fit_unpenalised(design)
    for lam, coef, intercept in zip(model.lambdas_, model.coef_path_, model.intercept_path_, strict=True):
        assert violation(x, y, expit(x @ coef + intercept), coef, lam, 0) < 0.03 * tol

    monkeypatch.setattr(tuning, "ridge_path", ridge._DirectPath)
    np.testing.assert_allclose(model.cv_deviance_, estimator.fit(x, y).cv_deviance_, rtol=100 * tol)
    np.testing.assert_allclose(unpenalised.probability(x), fit_unpenalised(design).probability(x), atol=1e-4)


@pytest.mark.parametrize("n", [4, 6, 12])
def test_elastic_net_copes_with_thousands_of_active_features(n):
    """On two rows all standardised features are equal, and the elastic net takes every one."""
    x, y = np.random.default_rng(n).normal(size=(n, 3000)), np.arange(n) % 2
    x[:, 1000:] = y[:, None] + 0.01 * x[:, 1000:]
    model = LogisticPathCV(0.5, cv=2, tol=1e-7, n_lambdas=30).fit(x, y)
    assert np.count_nonzero(model.coef_path_[-1]) > 1000
    for lam, coef, intercept in zip(model.lambdas_, model.coef_path_, model.intercept_path_, strict=True):
        assert violation(x, y, expit(x @ coef + intercept), coef, lam, 0.5) < 1e-8


def test_unpenalised_is_maximum_likelihood_and_survives_separation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 3))
    y = (x[:, 0] + rng.logistic(size=80) > 0).astype(int)
    model = fit_unpenalised(make_design(by_feature(x), np.arange(80), y, []))
    expected = LogisticRegression(C=1e12, tol=1e-10).fit(x, y)
    np.testing.assert_allclose(model.coef, expected.coef_[0], atol=1e-4)
    y = (x[:, 0] > 0).astype(int)
    model = fit_unpenalised(make_design(by_feature(x), np.arange(80), y, []))
    np.testing.assert_allclose(model.probability(x), y, atol=0.05)


@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_constant_features_give_the_class_share(l1_ratio):
    model = LogisticPathCV(l1_ratio, cv=3).fit(np.full((12, 20), 0.1), ["a"] * 9 + ["b"] * 3)
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 20))), [[0.75, 0.25]])


def test_index_pairs_equal_the_splitter():
    x, y = awkward_problem(1, 30, 60)
    by_pairs = LogisticPathCV(cv=list(StratifiedKFold(5).split(x, y))).fit(x, y)
    np.testing.assert_array_equal(by_pairs.cv_deviance_, LogisticPathCV(cv=5).fit(x, y).cv_deviance_)


def test_refuses_what_it_cannot_fit():
    x, y = awkward_problem(0, 12, 8)
    with pytest.raises(UserError, match="l1_ratio"):
        LogisticPathCV(1.5).fit(x, y)
    with pytest.raises(UserError, match="both classes"):
        LogisticPathCV(cv=[(np.flatnonzero(y), np.flatnonzero(1 - y))]).fit(x, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_follows_scikit_learn():
    check_estimator(LogisticPathCV(cv=3, n_lambdas=20), on_skip=None)
