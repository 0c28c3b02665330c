import numpy as np
import pytest
import torch

from dr_models.numerics import pca
from dr_models.numerics.pca import principal_axes


def centred(n_rows, n_features, rank=None, decay=0.5, seed=0):
    rng = np.random.default_rng(seed)
    rank = rank or min(n_rows, n_features)
    scores = rng.normal(size=(n_rows, rank)) / np.arange(1, rank + 1) ** decay
    matrix = scores @ rng.normal(size=(rank, n_features))
    return torch.from_numpy(matrix - matrix.mean(0))


def obliqueness(axes):
    return float((axes @ axes.T - torch.eye(len(axes))).abs().max())


@pytest.mark.parametrize("shape", [(30, 300), (4200, 30), (300, 280), (2, 5), (5, 1)])
def test_float64_agrees_with_the_svd(shape):
    matrix = centred(*shape)
    found = principal_axes(matrix)
    _, singular, axes = np.linalg.svd(matrix.numpy(), full_matrices=False)
    rank = min(shape[0] - 1, shape[1])
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None]
    np.testing.assert_allclose(found.variances, singular[:rank] ** 2 / (shape[0] - 1), rtol=1e-7)
    np.testing.assert_allclose(found.axes, axes[:rank], atol=1e-7)
    assert found.total_variance == pytest.approx(float(matrix.var(0).sum()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(20))
def test_no_axis_beyond_the_rank(seed, dtype):
    n_rows, n_features, rank = np.random.default_rng(seed).integers([12, 12, 1], [400, 400, 11])
    found = principal_axes(centred(n_rows, n_features, rank, seed=seed).to(dtype), 12)
    assert found.axes.shape == (rank, n_features) and found.axes.dtype == dtype


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_zeros_have_no_axes(shape):
    assert principal_axes(torch.zeros(shape), 0.9).axes.shape == (0, shape[1])


def test_a_share_takes_the_fewest_axes_that_reach_it():
    matrix = centred(60, 200)
    found, everything = principal_axes(matrix, 0.8), principal_axes(matrix, 1.0)
    assert found.variances[:-1].sum() < 0.8 * found.total_variance <= found.variances.sum()
    assert len(everything.axes) == 59
    torch.testing.assert_close(everything.leading(0.8).axes, found.axes)


def test_weak_axes_are_orthonormal_in_float32():
    assert obliqueness(principal_axes(centred(200, 900, decay=1.2).float()).axes) < 1e-5


@pytest.mark.parametrize(
    ("shape", "size", "rank"),
    [
        ((500, 700), 50, None),  # subspace iteration on the Gram matrix
        ((1000, 950), 4, None),  # on the streamed rows
        ((700, 500), 0.5, None),  # widening until a share is reached
        ((500, 700), 0.99, None),  # giving way to the full decomposition
        ((500, 700), 50, 7),
    ],
)
def test_the_routes_for_large_matrices_lose_next_to_nothing(monkeypatch, shape, size, rank):
    monkeypatch.setattr(pca, "_SMALL", 100)
    monkeypatch.setattr(pca, "_LARGE", 400)
    matrix = centred(*shape, rank)
    found, exact = principal_axes(matrix.float(), size), principal_axes(matrix, size)
    assert found.axes.shape == exact.axes.shape and obliqueness(found.axes) < 1e-5
    captured = (matrix @ found.axes.double().T).var(0)
    np.testing.assert_allclose(found.variances, captured, rtol=2e-3)
    assert captured.sum() > 0.999 * exact.variances.sum()
    assert found.total_variance == pytest.approx(exact.total_variance)


@pytest.mark.parametrize("decay", [1, 0.1])  # iteration settles, or gives way to the full decomposition
def test_a_few_axes_of_a_small_matrix_are_the_exact_ones(decay):
    matrix = centred(400, 900, decay=decay)
    found, exact = principal_axes(matrix.float(), 10), principal_axes(matrix, 10)
    np.testing.assert_allclose(found.variances, exact.variances, rtol=1e-5)
    np.testing.assert_allclose(found.axes, exact.axes, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((900, 500), 100),  # subspace iteration
        ((500, 900), 100),
        ((900, 500), 0.6),
        ((900, 140), 100),  # small enough for the device to decompose
        ((900, 500), 200),  # too many axes for a subspace, so the host decomposes
        ((500, 900), 0.98),
    ],
)
def test_cuda_agrees_within_its_memory_and_decomposes_no_large_matrix(shape, size, strict_cuda, monkeypatch):
    monkeypatch.setattr(pca, "_SMALL", 40)
    monkeypatch.setattr(pca, "_LARGE", 150)
    matrix = centred(*shape)
    exact = principal_axes(matrix, size)
    with strict_cuda() as ledger:
        found = principal_axes(matrix.float().cuda(), size)
        assert found.axes.is_cuda and found.variances.is_cuda
        axes, variances = found.axes.cpu(), found.variances.cpu()
    assert axes.shape == exact.axes.shape and obliqueness(axes) < 1e-5
    captured = (matrix @ axes.double().T).var(0)
    np.testing.assert_allclose(variances, captured, rtol=1e-2)
    assert captured.sum() > 0.999 * exact.variances.sum()
    assert all(shape[0] <= 150 for name, shape, _ in ledger.solvers if "eigh" in name)
    assert ledger.counts["launches"] <= 150 and ledger.counts["syncs"] <= 25
    assert ledger.peak <= 4 * (matrix.numel() + pca.values_needed(*shape, torch.device("cuda")))
