from types import SimpleNamespace

import pytest

from dr_models.numerics.ica import NoCredibleComponent
from dr_models.numerics.ica.scaling import with_scaling


def choose(standardised, centred, setting="auto", n_samples=30):
    """The scaling that is chosen and those that were tried, given what the runs agree on with each."""
    tried = []

    def fit(standardize):
        tried.append(standardize)
        if not (share := standardised if standardize else centred):
            raise NoCredibleComponent("No component is credible")
        return SimpleNamespace(explained_variance=share / 2, whitened_variance=0.5, scaled=standardize)

    result, chosen = with_scaling(fit, setting, n_samples)
    assert result.scaled == chosen
    return chosen, tried


def test_auto_tries_centred_genes_only_where_a_small_study_fails():
    assert choose(0.85, 1) == choose(0.1, 1, n_samples=100) == choose(0.1, 1, True) == (True, [True])
    assert choose(1, 0.1, False) == (False, [False])
    assert choose(0.5, 0.9) == choose(0, 0.1) == (False, [True, False])
    assert choose(0.5, 0.4) == choose(0.5, 0) == (True, [True, False])
    with pytest.raises(NoCredibleComponent):
        choose(0, 0)
