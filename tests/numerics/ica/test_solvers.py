import numpy as np
import pytest
import torch
from sklearn.decomposition import FastICA

from dr_models.numerics.ica import solvers
from dr_models.numerics.ica.passes import Float16Genes, Float32Genes, WhiteGenes, contrasts


def whitened(sources):
    basis = np.linalg.qr((sources - sources.mean(1, keepdims=True)).T).Q
    return torch.from_numpy(basis.T * len(basis) ** 0.5).float().contiguous()


def random_rotation(size, seed=0):
    return torch.from_numpy(np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size))).Q).float()


def solve(name, white, start, tol=1e-4):
    steps = zip(range(1, 1000), solvers.SOLVERS[name](WhiteGenes(white), start, tol), strict=False)
    return next((rotation, count) for count, rotation in steps if rotation is not None)


def scikit_learn(white, start, **settings):
    return FastICA(whiten=False, w_init=start.double().numpy(), **settings).fit(white.double().numpy().T)


def make_sources(kind, size=12, n_genes=2000):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(size, n_genes))
    return {
        "independent": np.vstack([rng.laplace(size=(size - 3, n_genes)), rng.random((3, n_genes))]),
        "dependent": noise * rng.lognormal(0, 0.4, n_genes),
        "half Gaussian": np.vstack([noise[::2], noise[1::2] ** 3]),
        "single genes": noise + 100 * np.eye(size, n_genes),
    }[kind]


@pytest.mark.parametrize("solver", solvers.SOLVERS)
def test_the_same_start_gives_scikit_learns_sources(solver):
    white, start = whitened(make_sources("independent")), random_rotation(12)
    rotation, count = solve(solver, white, start, 1e-7)
    reference = scikit_learn(white, start, tol=1e-7)
    cosines = np.abs(rotation.numpy() @ reference.components_.T)
    assert cosines.max(1).min() > 0.9999
    if solver == "fastica":
        assert cosines.diagonal().min() > 0.9999 and abs(count - reference.n_iter_) <= 1


@pytest.mark.parametrize("kind", ["independent", "dependent", "half Gaussian", "single genes"])
@pytest.mark.parametrize("tol", [1e-4, 1e-7])
@pytest.mark.parametrize("seed", range(3))
def test_results_pass_scikit_learns_stopping_test_in_float64(kind, tol, seed):
    white = whitened(make_sources(kind))
    rotation, _ = solve("lbfgs", white, random_rotation(12, seed), tol)
    torch.testing.assert_close(rotation @ rotation.T, torch.eye(12), atol=1e-6, rtol=0)
    assert scikit_learn(white, rotation, tol=tol * 1.05).n_iter_ == 1


@pytest.mark.parametrize("seed", range(4))
def test_it_does_not_circle_among_sources_that_rest_on_a_few_genes(seed):
    white = whitened(np.random.default_rng(seed).standard_cauchy((10, 2000)))
    assert max(solve("lbfgs", white, random_rotation(10, start))[1] for start in range(10)) < 100


def test_fewer_passes_reach_a_contrast_as_high_as_fasticas():
    white = whitened(make_sources("dependent", 40, 3000))
    results = {
        name: [solve(name, white, random_rotation(40, s)) for s in range(4)] for name in solvers.SOLVERS
    }
    passes = {name: sum(count for _, count in runs) for name, runs in results.items()}
    contrast = {name: sum(contrasts(r, white).mean() for r, _ in runs) for name, runs in results.items()}
    assert passes["lbfgs"] < passes["fastica"] and contrast["lbfgs"] > contrast["fastica"]


@pytest.mark.parametrize("seed", range(12))
def test_passes_agree_with_numpy_at_any_size_and_with_extreme_genes(seed):
    rng = np.random.default_rng(seed)
    size, n_genes = rng.integers([1, 60], [50, 30_000 if seed % 3 else 600])
    white = whitened(rng.standard_t(1 + seed % 4 * 3, (size, n_genes)))
    rotation = random_rotation(size, seed) if seed % 2 else torch.eye(size)
    scores = rotation.double().numpy() @ white.double().numpy()
    expected = np.diag((1 - np.tanh(scores) ** 2).mean(1)) - np.tanh(scores) @ scores.T / n_genes
    genes = WhiteGenes(white)
    np.testing.assert_allclose(genes.exact(rotation), expected, atol=1e-5)
    np.testing.assert_allclose(genes.rough(rotation), expected, atol=2e-3)
    log_cosh = np.logaddexp(scores, -scores).mean(1) - np.log(2)
    np.testing.assert_allclose(contrasts(rotation, white), np.abs(log_cosh - 0.374567), atol=1e-5)


def test_the_float16_pass_for_gpus_agrees_with_float32(monkeypatch):
    monkeypatch.setattr(torch, "mm", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))  # CUDA only
    white, rotation = whitened(make_sources("single genes", 13, 1001)), random_rotation(13)
    torch.testing.assert_close(
        Float16Genes(white).sums(rotation), Float32Genes(white).sums(rotation), atol=0.5, rtol=0
    )


def test_processors_without_wide_integer_registers_use_floats(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    genes, rotation = WhiteGenes(whitened(make_sources("independent"))), random_rotation(12)
    torch.testing.assert_close(genes.rough(rotation), genes.exact(rotation), atol=1e-6, rtol=0)
