import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from dr_models import UserError
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.benchmark.statistics import differences_from_genes, selection_stability
from dr_models.numerics.logistic.design import by_feature
from dr_models.phenotype.classifiers import fit_classifiers
from dr_models.phenotype.folds import outer_splits, permute_labels
from dr_models.phenotype.harmonise import harmonise
from dr_models.phenotype.metrics import score


@pytest.mark.parametrize("seed", range(4))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y, probability = np.arange(30) % 2, rng.random(30).round(1) * (1 if seed else 0.4)
    expected = {
        "mcc": metrics.matthews_corrcoef(y, probability > 0.5),
        "auroc": metrics.roc_auc_score(y, probability),
        "ari": metrics.adjusted_rand_score(y, probability > 0.5),
        "one_minus_brier": 1 - metrics.brier_score_loss(y, probability),
    }
    assert score(y, probability) == pytest.approx(expected)


@pytest.mark.parametrize(("scheme", "times_tested"), [("train90", 1), ("train20", 4)])
@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_patients_together_and_train_on_both_classes(scheme, times_tested, seed):
    rng = np.random.default_rng(seed)
    patients, y = rng.integers(25, size=50), (np.arange(50) < 12).astype(int)
    splits = outer_splits(scheme, y, patients, rng)
    for train, test in splits:
        assert not set(patients[train]) & set(patients[test])
        assert set(y[train]) == {0, 1}
    assert set(np.bincount(np.concatenate([test for _, test in splits]))) == {times_tested}


def test_folds_are_stratified():
    y = (np.arange(50) < 20).astype(int)
    splits = outer_splits("train90", y, np.arange(50), np.random.default_rng(0))
    assert {tuple(np.bincount(y[test])) for _, test in splits} == {(3, 2)}


def test_labels_move_within_mixed_patients_and_between_the_others():
    patients, y = np.array([0, 1, 0, 1, 2, 2, 3, 4]), np.array([0, 0, 1, 1, 1, 1, 0, 0])
    rng = np.random.default_rng(0)
    seen = {tuple(permute_labels(y, patients, rng)) for _ in range(200)}
    assert len(seen) == 2 * 2 * 3
    assert all(p[0] != p[2] and p[1] != p[3] and p[4] == p[5] and sum(p[5:]) == 1 for p in seen)


def test_unpenalised_takes_the_most_variable_predictors_of_the_training_rows():
    x = np.random.default_rng(0).normal(size=(14, 40))
    x[10:, :20] *= 100
    rows = np.arange(10)
    fitted = fit_classifiers(by_feature(x), rows, rows % 2, rows, ["none"], np.random.default_rng(0))
    expected = np.argsort(-stats.median_abs_deviation(x[rows]))[:9]
    assert set(np.flatnonzero(fitted["none"].model.coef)) == set(expected)


def test_harmonising_removes_a_samples_or_a_genes_level_and_spread():
    values = np.random.default_rng(0).normal(size=(6, 9))
    values[0, 0] = np.nan
    by_row = values * np.arange(1, 7)[:, None] + np.arange(6)[:, None]
    np.testing.assert_allclose(harmonise(by_row, "sample")[:1], harmonise(values[:1], "sample"))
    np.testing.assert_allclose(harmonise(by_row, "sample"), stats.zscore(values, 1, nan_policy="omit"))
    np.testing.assert_allclose(harmonise(by_row.T, "cohort"), harmonise(values, "sample").T)


def test_stability_is_one_for_a_fixed_selection_and_zero_for_a_random_one():
    fixed = selection_stability([["a", "b"]] * 10, 50)
    assert (fixed["auc_of_proportion"], fixed["nogueira"]) == (1, 1)
    rng = np.random.default_rng(0)
    random = selection_stability([rng.choice(10, 6, replace=False).tolist() for _ in range(200)], 10)
    assert random["auc_of_proportion"] == pytest.approx(0.6)
    assert random["nogueira"] == pytest.approx(0, abs=0.02)
    assert np.isnan(selection_stability([[], []], 50)["nogueira"])


def test_differences_are_paired_by_study_and_corrected():
    rng = np.random.default_rng(0)
    mcc = {name: rng.random(9) + shift for name, shift in [("gene", 0), ("pca", -0.6), ("lol", 0)]}
    scores = pd.DataFrame(mcc).rename_axis("study").reset_index().melt("study", None, "representation", "mcc")
    scores = scores.assign(penalty="selected", scheme="train90", pair_id="", trained_on="")
    row = differences_from_genes(scores).set_index("representation").loc["pca"]
    assert row["p_bonferroni"] == pytest.approx(2 * stats.wilcoxon(mcc["pca"], mcc["gene"]).pvalue)
    assert (row["low"], row["high"]) == pytest.approx(
        stats.ttest_rel(mcc["pca"], mcc["gene"]).confidence_interval()
    )


@pytest.mark.parametrize(
    "bad",
    [{"penalties": ["lars"]}, {"penalties": []}, {"n_repeats": 0}, {"seed": 1.5}, {"harmonise": "combat"}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(UserError, match=next(iter(bad))):
        BenchmarkSettings(**bad)
