import numpy as np
import pytest
from scipy.stats import rankdata

from dr_models.numerics.quantiles import fit_reference, to_reference


@pytest.mark.parametrize("seed", range(5))
def test_a_row_gets_the_values_of_its_own_genes_in_its_own_order(seed):
    rng = np.random.default_rng(seed)
    reference, rows = rng.normal(size=60), rng.normal(size=(8, 60)).round(1)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    rows[0] = np.nan
    found = to_reference(rows, reference)
    assert (np.isnan(found) == np.isnan(rows)).all()
    np.testing.assert_array_equal(to_reference(np.exp(rows) * 7 - 3, reference), found)
    for row, new, kept in zip(rows[1:], found[1:], ~np.isnan(rows[1:]), strict=True):
        assert (rankdata(new[kept]) == rankdata(row[kept])).all()
        assert new[kept].sum() == pytest.approx(reference[kept].sum())


def test_the_reference_is_the_mean_distribution_in_the_genes_usual_order():
    rng = np.random.default_rng(0)
    rows = np.arange(50) + rng.normal(0, 0.1, (9, 50)) + rng.normal(0, 5, (9, 1))
    order = rng.permutation(50)
    found = fit_reference([rows[:4, order], rows[4:, order]])
    np.testing.assert_allclose(found, rows.mean(0)[order], atol=1e-4)
