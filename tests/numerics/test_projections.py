import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from dr_models import LOL, LowRankCCA


@pytest.mark.parametrize(("model", "name"), [(LOL(10), "lol"), (LowRankCCA(), "lrcca")])
def test_matches_lolr(shared, model, name):
    folder = shared / "reference"
    x = pd.read_csv(folder / "glmnet" / "x.csv.gz", index_col=0)
    scores = pd.read_csv(folder / "lol" / f"{name}_scores.csv", index_col=0)
    projection = pd.read_csv(folder / "lol" / f"{name}_projection.csv.gz", index_col=0)
    model.fit(x, scores.pop("y"))
    np.testing.assert_allclose(model.components_.T, projection, atol=1e-8, rtol=0)
    np.testing.assert_allclose(model.transform(x), scores, atol=1e-8, rtol=0)


def test_lol_has_a_difference_for_each_further_class_and_stops_at_the_rank():
    x, y = np.random.default_rng(0).normal(size=(9, 30)), np.array([0, 0, 1, 1, 1, 1, 2, 2, 2])
    components = LOL(20).fit(x, y).components_
    assert len(components) == 2 + 6
    np.testing.assert_allclose(
        components[:2], [x[y == 1].mean(0) - x[y == other].mean(0) for other in (2, 0)]
    )


@pytest.mark.parametrize("shape", [(12, 40), (40, 5)])
def test_cca_is_the_shortest_least_squares_fit(shape):
    x, y = np.random.default_rng(1).normal(size=shape), np.arange(shape[0]) % 2
    expected = np.linalg.lstsq(x - x.mean(0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(LowRankCCA().fit(x, y).components_[0], expected / np.linalg.norm(expected))


@pytest.mark.parametrize("model", [LOL(2), LowRankCCA()])
def test_follows_scikit_learn(model):
    check_estimator(model, on_skip=None)
