import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from dr_models import SupervisedNeuralPCA, SupervisedPCA, UserError
from dr_models.analysis.survival.outcome import Outcome
from dr_models.analysis.survival.risk import fit_cox, fit_forest
from dr_models.analysis.survival.screening import leading_axes
from dr_models.analysis.survival.simulation import LOG_HAZARD_RATIOS, N_MODULES, simulate_study
from dr_models.numerics.cox import concordance


@pytest.fixture(scope="module")
def study():
    return simulate_study(150, 500, np.random.default_rng(0))


def test_reference_split_gives_the_same_genes_scores_and_risks(shared):
    def read(name):
        return pd.read_csv(shared / "reference" / "dlbcl" / name, index_col=0)

    x, clinical, expected = read("expression.csv.gz"), read("survival.csv"), read("spca_split01_scores.csv")
    train = expected["train"].to_numpy(bool)
    reducer = SupervisedPCA(n_genes=134).fit(x[train], clinical[train])
    scores = reducer.transform(x)
    assert list(x.columns[reducer.selected_]) == list(read("selected_genes.csv").index)
    np.testing.assert_allclose(scores, expected[["PC1", "PC2", "PC3"]], atol=1e-7)
    assert reducer.explained_variance(x[~train]).sum() == pytest.approx(0.4729810994741)

    outcome = Outcome(clinical["time"].to_numpy(), clinical["status"].to_numpy(bool)).take(train)
    np.testing.assert_allclose(fit_cox(scores[train], outcome)(scores), expected["cox_lp"], atol=1e-5)
    risk = pd.Series(fit_forest(scores[train], outcome, 200, 0)(scores), x.index)
    assert risk.corr(read("rsf_split01_test_mortality.csv")["mortality"], "spearman") > 0.95


def test_tuning_finds_the_planted_modules(study):
    x, outcome = study
    reducer = SupervisedPCA().fit(x, outcome)
    assert len(reducer.selected_) <= 100
    assert (reducer.selected_[:8] % N_MODULES < len(LOG_HAZARD_RATIOS)).all()


@pytest.mark.parametrize("kind", [SupervisedPCA, SupervisedNeuralPCA])
def test_reducers_are_repeatable_transformers_that_predict_new_rows(study, kind):
    x, outcome = study
    train = np.arange(len(x)) < 100
    reducer = kind(n_genes=15).fit(x[train], outcome.take(train))
    scores = reducer.transform(x)
    assert len(reducer.get_feature_names_out()) == scores.shape[1] == 3
    np.testing.assert_allclose(reducer.transform(x[:1]), scores[:1])
    np.testing.assert_allclose(clone(reducer).fit(x[train], outcome.take(train)).transform(x), scores)
    np.testing.assert_allclose(np.corrcoef(scores[train].T), np.eye(3), atol=1e-8)
    assert (
        concordance(fit_cox(scores[train], outcome.take(train))(scores[~train]), *outcome.take(~train)) > 0.62
    )


def test_the_network_follows_a_curve_that_pca_cannot():
    position = np.linspace(-1, 1, 100)
    curve = np.column_stack([position, position**2 * 1.5]) @ np.random.default_rng(0).normal(size=(2, 10))
    outcome = np.random.default_rng(0).random(100), np.ones(100)
    linear, neural = (
        reducer.fit(curve, outcome).explained_variance(curve).sum()
        for reducer in (SupervisedPCA(1, 10), SupervisedNeuralPCA(1, 10))
    )
    assert linear + 0.1 < neural


def test_every_form_of_outcome_gives_one_result(study):
    x, (time, event) = study
    forms = [
        (time, event),
        np.column_stack([time, event]),
        pd.DataFrame({"status": event, "time": time}),
        np.rec.fromarrays([event, time]),
    ]
    assert len({SupervisedPCA(n_genes=5).fit(x, y).z_.tobytes() for y in forms}) == 1


def test_constant_and_diverging_genes_are_never_chosen(study):
    x, outcome = study
    constant = np.where(outcome.time < np.median(outcome.time), np.nan, 0.1)
    awkward = np.column_stack([-outcome.time, constant, np.full(len(x), np.nan), x[:, :2]])
    awkward[0, 3] = np.nan
    reducer = SupervisedPCA(n_genes=5).fit(awkward, outcome)
    assert sorted(reducer.selected_) == [3, 4]
    assert np.isfinite(reducer.transform(awkward)).all()


def test_an_empty_selection_is_explained(study):
    with pytest.raises(UserError, match="No gene has p < 1e-99"):
        SupervisedPCA(max_p=1e-99).fit(*study)


def test_a_large_matrix_has_the_same_leading_axes():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(1600, 3)))[0].T
    x = rng.normal(size=(1700, 3)) * [30, 20, 10] @ axes + rng.normal(0, 0.01, (1700, 1600))
    scores = np.linalg.svd(x @ axes.T, full_matrices=False)[2] @ axes
    np.testing.assert_allclose(np.abs(leading_axes(x, 3) @ scores.T), np.eye(3), atol=1e-4)
