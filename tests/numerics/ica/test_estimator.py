import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from dr_models import ConsensusICA, UserError


@pytest.fixture
def profiles(planted):
    """In log2 units, with a level of its own for each sample and one constant gene."""
    values = planted[0].double().numpy() + np.linspace(5, 9, 1500) + np.linspace(-3, 3, 60)[:, None]
    return pd.DataFrame(values).add_prefix("gene").assign(constant=0.1)


def test_follows_scikit_learns_conventions():
    check_estimator(ConsensusICA(n_runs=1, random_state=0), on_skip=None)


@pytest.mark.parametrize("standardize", [True, False])
def test_new_samples_are_reconstructed_with_their_mean(profiles, standardize):
    training, test = profiles[::2], profiles[1::2]
    ica = ConsensusICA(10, 3, standardize, random_state=0).set_output(transform="pandas").fit(training)
    latent = ica.transform(test)
    assert list(latent.columns[[0, -1]]) == ["IC1", "sample_mean"]
    assert np.mean((ica.inverse_transform(latent) - test.to_numpy()) ** 2) < 0.03
    activities = ica.set_params(sample_mean=False).transform(test)
    assert activities.shape == (30, len(ica.components_))
    assert np.mean((ica.inverse_transform(activities) - test.to_numpy()) ** 2) > 1
    with pytest.raises(UserError, match="has 2 columns"):
        ica.inverse_transform(np.ones((1, 2)))


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
def test_the_unit_of_the_data_does_not_matter(planted, matches, unit):
    ica = ConsensusICA(np.int64(8), 3, standardize=False, random_state=0).fit(planted[0].numpy() * unit)
    assert matches(planted[1], ica.components_).min() > 0.99


def test_all_of_a_studys_variance_is_one_dimension_less_than_its_samples(profiles):
    assert ConsensusICA(1.0, 3, random_state=0).fit(profiles[:12].astype("float32")).n_whitened_ == 11


def test_an_unknown_device_is_named(profiles):
    with pytest.raises(UserError, match="device='gpu'"):
        ConsensusICA(device="gpu").fit(profiles)


def test_recovers_the_published_components_of_precise(shared, matches):
    expression, published = (
        pd.read_csv(shared / "data" / "precise" / name, index_col=0).T
        for name in ("log_tpm.csv.gz", "S.csv.gz")
    )
    ica = ConsensusICA(0.99, standardize=False, random_state=0, device="cpu").fit(expression)
    assert all(run.converged for run in ica.runs_)
    assert (matches(published[expression.columns], ica.components_) > 0.9).sum() >= 83


def test_a_small_study_is_not_standardised_where_runs_would_then_agree_on_little(caplog):
    rng = np.random.default_rng(0)
    programs = rng.laplace(size=(12, 3000)) * rng.lognormal(0, 0.5, 3000)
    values = rng.normal(size=(14, 12)) @ programs
    default, standardised = (ConsensusICA(12, 9, each, random_state=0).fit(values) for each in ("auto", True))
    assert not default.standardized_ and "only centred" in caplog.text
    assert standardised.standardized_ and standardised.n_components_ < default.n_components_ == 12
    np.testing.assert_allclose(default.inverse_transform(default.transform(values)), values, atol=1e-3)


def test_standardised_genes_are_kept_where_they_serve(profiles):
    default, standardised = (
        ConsensusICA(8, 3, each, random_state=0).fit(profiles) for each in ("auto", True)
    )
    assert default.standardized_ and np.array_equal(default.components_, standardised.components_)
    with pytest.raises(UserError, match="standardize is 'yes'"):
        ConsensusICA(standardize="yes").fit(profiles)
