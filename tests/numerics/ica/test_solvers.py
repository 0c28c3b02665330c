import numpy as np
import pytest
import torch
from sklearn.decomposition import FastICA

from dr_models.data.simulate import Simulation
from dr_models.numerics.ica import IcaSettings, consensus_ica, solvers
from dr_models.numerics.ica.batch import Attempt, Problem
from dr_models.numerics.ica.lbfgs import InverseHessian
from dr_models.numerics.ica.passes import N_SUBSETS, WhiteGenes, contrasts
from dr_models.numerics.ica.rotations import longest_rows, nearest_orthogonal, tidied, turned


def whitened(sources):
    basis = np.linalg.qr((sources - sources.mean(1, keepdims=True)).T).Q
    return torch.from_numpy(basis.T * len(basis) ** 0.5).float().contiguous()


def random_rotation(size, seed=0):
    return torch.from_numpy(np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size))).Q).float()


def solve(name, white, start, tol=1e-4):
    (attempt,) = solvers.SOLVERS[name](iter([Attempt(0, start)]), Problem(WhiteGenes(white), tol, 1000, 1))
    assert attempt.converged
    return attempt.rotation, attempt.passes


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
    np.testing.assert_allclose(genes.exact(rotation[None])[0], expected, atol=1e-5)
    np.testing.assert_allclose(genes.rough(rotation[None])[0], expected, atol=2e-3)
    log_cosh = np.logaddexp(scores, -scores).mean(1) - np.log(2)
    np.testing.assert_allclose(contrasts(rotation, white), np.abs(log_cosh - 0.374567), atol=1e-5)


@pytest.mark.parametrize("arithmetic", ["int16", "float32", "float16"])
def test_the_subsets_together_count_every_gene_alike(arithmetic, monkeypatch, strict_cuda):
    white = whitened(make_sources("dependent", 13, 6001))
    rotations = torch.stack([random_rotation(13, seed) for seed in range(3)])
    exact = WhiteGenes(white).exact(rotations)
    if arithmetic == "float32":  # as on processors without wide integer registers
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    with strict_cuda():
        device = "cuda" if arithmetic == "float16" else "cpu"
        genes, rotations = WhiteGenes(white.to(device)), rotations.to(device)
        rough = genes.rough(rotations).cpu()
        subsets = torch.stack([genes.subset(rotations, which).cpu() for which in range(N_SUBSETS)])
    torch.testing.assert_close(rough, exact, atol=1e-6 if arithmetic == "float32" else 2e-4, rtol=0)
    torch.testing.assert_close(subsets.mean(0), exact, atol=1e-3, rtol=0)
    assert (subsets - exact).abs().max() > 5e-3


def test_a_finished_run_leaves_and_the_next_joins(monkeypatch):
    genes, sizes = WhiteGenes(whitened(make_sources("dependent"))), []
    exact = genes.exact
    monkeypatch.setattr(genes, "exact", lambda rotations: sizes.append(len(rotations)) or exact(rotations))
    attempts = (Attempt(index, random_rotation(12, index)) for index in range(7))
    finished = list(solvers.fastica(attempts, Problem(genes, 1e-4, 1000, 3)))
    assert sorted(attempt.index for attempt in finished) == list(range(7))
    assert sum(sizes) == sum(attempt.passes for attempt in finished)
    assert sizes == sorted(sizes, reverse=True) and sizes[0] == 3  # full until none is waiting


def test_a_blend_that_fastica_would_flip_for_ever_is_left():
    simulation = Simulation(2000, 80, seed=1)
    rows = torch.tensor(np.vstack([simulation.study(number, 60) for number in range(6)]))
    result = consensus_ica((rows - rows.mean(0)) / rows.std(0), IcaSettings(60, n_runs=6, max_iter=150))
    assert [run.retries for run in result.runs] == [0] * 6


@pytest.mark.parametrize("weakest", [0.3, 1e-3, 1e-6, 0])
def test_the_nearest_orthogonal_matrix_is_that_of_the_svd(weakest):
    left, right = random_rotation(20, 1), random_rotation(20, 2)
    values = torch.stack([torch.linspace(2, 1, 20), torch.linspace(1, weakest, 20)])
    found = nearest_orthogonal(left * values[:, None] @ right)
    torch.testing.assert_close(found @ found.mT, torch.eye(20).expand(2, -1, -1), atol=1e-5, rtol=0)
    inner = (left.T @ found @ right.T)[:, :19, :19]  # the last direction may have no sign
    torch.testing.assert_close(inner, torch.eye(19).expand(2, -1, -1), atol=1e-4, rtol=0)


def test_a_turn_follows_the_exponential_and_no_step_can_blow_it_up():
    noise = torch.randn(1, 200, 200, generator=torch.Generator().manual_seed(0))
    small, start = (noise - noise.mT) / 400, random_rotation(200)[None]
    torch.testing.assert_close(turned(start, small), small.matrix_exp() @ start, atol=1e-5, rtol=0)
    plane = noise[:, :, :1].sign() @ noise[:, :1].sign()  # short rows, but one wide angle
    step = (plane - plane.mT) / longest_rows(plane - plane.mT) * 0.6
    for _ in range(N_SUBSETS):
        start = turned(start, step)
    values = torch.linalg.svdvals(tidied(start))
    assert values.min() > 0.3 and values.max() < 1.01


def test_the_compact_form_takes_the_steps_of_textbook_bfgs():
    random = torch.Generator().manual_seed(0)
    factor = torch.randn(2, 16, 40, generator=random)
    hessians, point = factor @ factor.mT / 40, 0.01 * torch.randn(2, 16, 1, generator=random)
    curvature = 1 + torch.rand(2, 4, 4, generator=random)
    memory, history = InverseHessian.empty(curvature), []
    for _ in range(8):
        inverse = torch.diag_embed(1 / curvature.flatten(1))
        if history:
            step, effect = history[-1]
            inverse = inverse * (step.mT @ effect) / (effect.mT @ inverse @ effect)
        for step, effect in history[-5:]:
            away = torch.eye(16) - effect @ step.mT / (step.mT @ effect)
            inverse = away.mT @ inverse @ away + step @ step.mT / (step.mT @ effect)
        step = memory.step((hessians @ point).view(2, 4, 4), curvature).view(2, 16, 1)
        torch.testing.assert_close(step, -inverse @ hessians @ point, atol=1e-7, rtol=1e-3)
        history.append((step, hessians @ step))
        point = point + step
