import numpy as np
import pytest
import torch

from dr_models.numerics.ica import consensus


def dense_consensus(rotations, n_runs):
    """The rule as it is stated, on the full matrix of correlations."""
    sources = np.vstack(rotations)
    correlations, left = sources @ sources.T, np.ones(len(sources), bool)
    while left.any():
        linked = (np.abs(correlations) > 0.9) & left & left[:, None]
        members = linked[centre := linked.sum(1).argmax()]
        left &= ~members
        if members.sum() > n_runs / 2:
            mean = np.sign(correlations[centre, members]) @ sources[members]
            yield mean / np.linalg.norm(mean), members.sum() / n_runs


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_the_rule_on_a_dense_matrix(monkeypatch, seed):
    monkeypatch.setattr(consensus, "_BLOCK_VALUES", 200)
    rng = np.random.default_rng(seed)
    wobble = np.linspace(0.01, 0.2, 12)
    rotations = [
        rng.permutation(np.linalg.qr(np.eye(12) + rng.normal(size=(12, 12)) * wobble).Q.T)
        * rng.choice([-1, 1], (12, 1))
        for _ in range(8)
    ]
    n_runs = 8 + seed % 3  # runs that did not converge still count
    directions, credibility = consensus.credible_directions([torch.from_numpy(r) for r in rotations], n_runs)
    expected_directions, expected_credibility = zip(*dense_consensus(rotations, n_runs), strict=True)
    np.testing.assert_allclose(directions, expected_directions, atol=1e-12)
    np.testing.assert_allclose(credibility, expected_credibility)


def test_half_of_the_runs_are_not_enough():
    straight, turned = torch.eye(2), torch.tensor([[1.0, 1], [-1, 1]]) / 2**0.5
    assert len(consensus.credible_directions([straight, straight, turned, turned], 4)[0]) == 0
    assert consensus.credible_directions([straight, -straight, straight, turned], 4)[1].tolist() == [0.75] * 2
