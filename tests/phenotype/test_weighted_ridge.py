import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator

from dr_models import WeightedRidgeClassifier
from dr_models.numerics import weighted_ridge
from dr_models.phenotype.folds import cohort_splits, outer_splits, permute_labels
from dr_models.phenotype.labels import Labels
from dr_models.phenotype.metrics import score, score_within
from dr_models.phenotype.ridge import fit_weighted_ridge


def simulate(sizes, n_genes=1000, n_changed=20, effect=0.8, seed=0):
    """Each class has genes of its own that are raised."""
    y = np.repeat(range(len(sizes)), sizes)
    x = np.random.default_rng(seed).normal(7, 1, (len(y), n_genes))
    x[:, : n_changed * len(sizes)] += effect * np.eye(len(sizes))[y].repeat(n_changed, axis=1)
    return x, y


@pytest.mark.parametrize("shape", [(20, 300), (60, 15)], ids=["wide", "tall"])
def test_it_is_a_ridge_on_genes_weighted_within_the_subset(shape):
    x, y = simulate([shape[0] // 2] * 2, shape[1], 5)
    rows, subset = np.arange(len(y))[::-1], np.arange(2, len(y) - 3)
    [fit] = weighted_ridge.fit_ridges(x, rows, y[rows, None] * 1.0, np.ones((len(y), 1)), [subset])
    x, y = x[rows[subset]], y[rows[subset]]
    means = pd.DataFrame(x).groupby(y).mean().to_numpy()
    variances = np.square(x - means[y]).mean(0)
    weights = np.abs((means[1] - means[0]) / np.sqrt(variances + variances.mean())) ** weighted_ridge.POWER
    expected = Ridge((x * weights).var(0).sum()).fit(x * weights, y).coef_ * weights
    np.testing.assert_allclose(fit.coef[:, 0], expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass():
    results = check_estimator(WeightedRidgeClassifier(), on_fail=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("sizes", "n_changed", "effect"),
    [((20, 20), 300, 0.4), ((20, 20), 1, 3), ((8, 40), 20, 1.2), ((20, 20, 8), 20, 1.3)],
)
def test_dense_sparse_and_unbalanced_phenotypes_are_found(sizes, n_changed, effect):
    model = WeightedRidgeClassifier().fit(*simulate(sizes, 3000, n_changed, effect))
    x, y = simulate([100] * len(sizes), 3000, n_changed, effect, seed=1)
    assert metrics.roc_auc_score(np.eye(len(sizes))[y], model.predict_proba(x)) > 0.95
    assert metrics.matthews_corrcoef(y, model.predict(x)) > 0.5
    shifted = x + np.arange(len(x))[:, None]
    np.testing.assert_allclose(model.predict_proba(shifted), model.predict_proba(x), atol=1e-8)


def test_probabilities_are_calibrated_for_classes_of_equal_size():
    model = WeightedRidgeClassifier().fit(*simulate((300, 900), 200, 5, 0.5))
    x, y = simulate((3000, 3000), 200, 5, 0.5, seed=1)
    probability = model.predict_proba(x)[:, 1]
    bins = pd.DataFrame({"p": probability, "y": y}).groupby(pd.qcut(probability, 5), observed=True).mean()
    np.testing.assert_allclose(bins["p"], bins["y"], atol=0.06)
    assert np.ptp(bins["p"]) > 0.5


def test_a_patients_other_samples_do_not_make_it_confident():
    x, y = (part.repeat(4, axis=0) for part in simulate((15, 15), effect=0))
    new = simulate((50, 50), effect=0, seed=1)[0]
    alone, grouped = (WeightedRidgeClassifier().fit(x, y, groups) for groups in (None, np.arange(120) // 4))
    assert grouped.decision_function(new).std() < alone.decision_function(new).std() / 3


@pytest.mark.parametrize("y", [np.arange(30) % 2, np.arange(30) % 3, np.arange(30.0)])
def test_other_rows_play_no_part(y):
    x, rows = simulate((15, 15))[0], np.arange(5, 25)
    other = np.where(np.isin(np.arange(30), rows)[:, None], x, 1e6)
    first, second = (
        fit_weighted_ridge(each, rows, Labels(y[rows], rows), np.random.default_rng(0)) for each in (x, other)
    )
    np.testing.assert_array_equal(first.predict(x), second.predict(x))


def test_a_class_that_the_training_rows_lack_is_never_called():
    x, y = simulate((10, 10, 10), effect=2)
    rows = np.flatnonzero(y != 1)
    model = fit_weighted_ridge(x, rows, Labels(y, np.arange(30)).take(rows), np.random.default_rng(0))
    assert model.predict(x)[:, 1].max() < 1e-6
    np.testing.assert_array_equal(model.predict(x[rows]).argmax(1), y[rows])


def test_metrics_of_many_classes_and_of_numbers_equal_the_usual_ones():
    rng = np.random.default_rng(0)
    y, probability = rng.integers(4, size=60), rng.dirichlet(np.ones(4), 60)
    assert score(y, probability) == pytest.approx(
        {
            "mcc": metrics.matthews_corrcoef(y, probability.argmax(1)),
            "auroc": metrics.roc_auc_score(y, probability, multi_class="ovr"),
            "ari": metrics.adjusted_rand_score(y, probability.argmax(1)),
            "one_minus_brier": 1 - 2 * metrics.mean_squared_error(np.eye(4)[y], probability),
        }
    )
    y, value = y * 1.0, y + rng.normal(size=60)
    expected = [stats.pearsonr(y, value)[0], stats.spearmanr(y, value)[0], metrics.r2_score(y, value)]
    assert list(score(y, value).values()) == pytest.approx(
        [*expected, metrics.root_mean_squared_error(y, value)]
    )


def test_knowing_the_cohort_earns_no_score_within_cohorts():
    cohorts, y = np.repeat([0, 1], 20), np.repeat([0, 1, 0, 1], [17, 3, 3, 17])
    assert score(y, 0.1 + 0.8 * cohorts)["mcc"] == pytest.approx(0.7)
    within = score_within(y, 0.1 + 0.8 * cohorts, cohorts)
    assert (within["mcc"], within["auroc"]) == (0, 0.5)


def test_a_held_out_cohorts_patients_are_not_trained_on():
    labels = Labels(np.arange(40) % 2, np.arange(40) % 35, np.arange(40) // 10)
    splits = cohort_splits(labels)
    assert [set(labels.cohorts[test]) for _, test in splits] == [{0}, {1}, {2}, {3}]
    assert [len(train) for train, _ in splits] == [25, 30, 30, 25]


def test_a_continuous_outcome_gets_new_folds_each_time_and_is_shuffled_by_patient():
    patients = np.arange(80) // 2
    y, rng = patients + np.tile([-0.1, 0.1], 40), np.random.default_rng(0)
    first, second = (outer_splits("train90", y, patients, rng) for _ in range(2))
    assert {tuple(test) for _, test in first} != {tuple(test) for _, test in second}
    assert all(sorted(patients[test][::2] // 10) == [0, 1, 2, 3] for _, test in first)
    shuffled = permute_labels(y, patients, rng)
    np.testing.assert_allclose(np.sort(shuffled), y, atol=1e-12)
    np.testing.assert_allclose(np.abs(shuffled[::2] - shuffled[1::2]), 0.2)
    assert abs(np.corrcoef(y, shuffled)[0, 1]) < 0.4
