import numpy as np
import pytest
import torch

from dr_models import UserError, r_difference_95
from dr_models.numerics.correlation import differences, factor_strips, streamed_strips


def with_numpy(x, y):
    return np.percentile(np.abs(np.corrcoef(x.T) - np.corrcoef(y.T))[np.triu_indices(x.shape[1], 1)], 95)


@pytest.mark.parametrize("shape", [(5, 2), (3, 7), (40, 513), (25, 1100)])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_matches_numpy(shape, offset):
    rng = np.random.default_rng(shape[1])
    x = rng.normal(size=shape) + offset
    y = x + rng.normal(size=shape)
    assert r_difference_95(x, y) == pytest.approx(with_numpy(x, y), abs=1e-5)
    assert r_difference_95(x, x) == 0


def test_leaves_out_constant_genes_and_does_not_reward_a_collapse():
    x, y = np.random.default_rng(0).normal(size=(2, 30, 20))
    x[:, 3] = 0.1
    assert r_difference_95(x, y) == pytest.approx(
        with_numpy(np.delete(x, 3, 1), np.delete(y, 3, 1)), abs=1e-5
    )
    assert r_difference_95(x, np.full_like(x, 0.1)) > 0.2


def test_streamed_rows_and_a_gene_mask():
    x, y = torch.randn(2, 50, 700, generator=torch.Generator().manual_seed(0))
    x[:, [5, 600]] = 0.1
    strips, varies = streamed_strips(lambda: x.split(16))
    found = differences(strips, factor_strips(y - y.mean(0)), varies)
    assert found.counts.sum() == 698 * 697 // 2
    assert found.quantile(0.95) == pytest.approx(
        with_numpy(x[:, varies].numpy(), y[:, varies].numpy()), abs=1e-5
    )


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.eye(3), np.eye(4), "same genes"),
        (np.eye(3), np.full((3, 3), np.nan), "NaN"),
        (np.ones((3, 3)), np.eye(3), "constant"),
        (np.ones((1, 3)), np.ones((1, 3)), "2 samples"),
    ],
)
def test_bad_input(x, y, cause):
    with pytest.raises(UserError, match=cause):
        r_difference_95(x, y)
