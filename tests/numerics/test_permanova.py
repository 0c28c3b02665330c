from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from dr_models import UserError, permanova


def pseudo_f(distances, groups):
    """Anderson's formula, from distances alone."""
    squares, names = distances**2, np.unique(groups)
    within = sum(squares[groups == name][:, groups == name].mean(axis=0).sum() / 2 for name in names)
    between = squares.sum() / (2 * len(groups)) - within
    return (between / (len(names) - 1)) / (within / (len(groups) - len(names)))


@pytest.mark.parametrize("shape", [(12, 1), (64, 500), (150, 70), (150, 80)])
@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_f_follows_the_definition(shape, metric):
    rng = np.random.default_rng(shape)
    x, groups = rng.lognormal(size=shape), rng.choice(list("abbc"), shape[0])
    distances = squareform(pdist(x, metric))
    result = permanova(x, groups, 299, metric)
    assert result.f == pytest.approx(pseudo_f(distances, groups), rel=1e-9)
    assert result.p == permanova(distances, groups, 299, "precomputed").p


@pytest.mark.parametrize("n_features", [1, 30])
def test_p_approaches_the_exact_one_despite_ties(n_features):
    groups = np.array([0, 0, 0, 1, 1, 2])
    x = np.random.default_rng(2).integers(0, 3, (6, n_features)) + groups[:, None] / 3
    distances = squareform(pdist(x))
    null = np.array([pseudo_f(distances, np.array(order)) for order in set(permutations(groups))])
    exact = (null >= pseudo_f(distances, groups) - 1e-9).mean()
    assert permanova(x, groups, 99_999).p == pytest.approx(exact, abs=0.005)


def test_p_is_uniform_without_an_effect_and_never_zero():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [5, 10, 20])
    p = np.array([permanova(rng.normal(size=(35, 8)), groups, 99, random_state=rng).p for _ in range(500)])
    assert (p <= 0.05).mean() == pytest.approx(0.05, abs=0.03)
    assert p.mean() == pytest.approx(0.5, abs=0.04)
    perfect = permanova(groups * 1e30, groups, 99)
    assert (perfect.p, perfect.f) == (0.01, np.inf)


@pytest.mark.parametrize(
    ("x", "groups", "cause"),
    [
        (np.eye(4), list("aaaa"), "two groups"),
        (np.eye(4), list("abcd"), "more samples than groups"),
        (np.eye(4), list("aab"), "4 rows"),
        (np.eye(4), ["a", "a", "b", None], "missing"),
        (np.full((6, 2), 0.1), list("aabbcc"), "identical"),
    ],
)
def test_bad_input_is_named(x, groups, cause):
    with pytest.raises(UserError, match=cause):
        permanova(x, groups)
