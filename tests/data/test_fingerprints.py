import numpy as np
import pytest

from dr_models import read_expression
from dr_models.data.fingerprints import find_copies, fingerprint, first_copies
from dr_models.data.genes import align_genes
from dr_models.data.scale import to_log2

GENES = np.array([f"gene{number}" for number in range(1000)])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def values(rng):
    """Samples as alike as technical replicates."""
    return rng.normal(8, 2, len(GENES)) + rng.normal(0, 0.15, (300, len(GENES)))


def test_gene_order_and_spelling_do_not_matter(values, rng):
    order = rng.permutation(len(GENES))
    shuffled = fingerprint(values[:, order], np.char.upper(GENES[order]))
    np.testing.assert_array_equal(shuffled, fingerprint(values, GENES))


def test_reprocessed_copies_are_found_and_replicates_are_not(values, rng):
    copies = np.log2(3 * 2 ** values[100:] + 1) + (rng.random(len(GENES)) < 0.1) * rng.normal(
        size=(200, 1000)
    )
    copies[:, rng.random(len(GENES)) < 0.3] = np.nan
    found = find_copies(fingerprint(copies, GENES), fingerprint(values[:200], GENES))
    assert found.tolist() == [*range(100, 200), *[-1] * 100]


def test_each_group_of_copies_points_to_its_first(values):
    rows = [0, 1, 0, 2, 1, 0, *range(3, 300)]
    shifted = values[rows] + np.arange(len(rows))[:, None] % 3
    assert first_copies(fingerprint(shifted, GENES)).tolist() == [rows.index(row) for row in rows]


@pytest.mark.parametrize("depth", [0.05, 1, 30])
def test_sparse_counts_do_not_match_by_their_zeros(rng, depth):
    counts = rng.poisson(depth * rng.lognormal(-1, 2, len(GENES)), (500, len(GENES)))
    assert first_copies(fingerprint(np.log2(counts + 1), GENES)).tolist() == list(range(500))


@pytest.mark.parametrize("n_genes", [8, 30])
def test_identical_samples_are_found_with_few_genes(values, n_genes):
    prints = fingerprint(values[[0, 1, 2, 1], :n_genes], GENES[:n_genes])
    assert first_copies(prints).tolist() == [0, 1, 2, 1]


def test_nothing_to_compare():
    empty = fingerprint(np.full((2, 3), np.nan), GENES[:3])
    assert find_copies(empty, empty).tolist() == find_copies(empty, empty[:0]).tolist() == [-1, -1]


def test_a_series_matrix_is_found_in_its_study_despite_other_probes(shared):
    study = read_expression(shared / "data/studies/GSE55235.h5")
    folder = shared / "data/formats"
    series = to_log2(read_expression(folder / "GSE55235_series_matrix.txt.gz", folder / "GPL96.txt.gz"))
    queries = fingerprint(align_genes(series, study.columns), study.columns)
    found = find_copies(queries, fingerprint(study.to_numpy()[:20], study.columns))
    assert found.tolist() == [*range(20), *[-1] * 10]


@pytest.mark.parametrize("noise", [0.02, 0.05, 0.1])
def test_samples_that_are_all_much_alike_are_still_told_apart(noise):
    rng = np.random.default_rng(0)
    values = rng.uniform(2, 16, 200) + rng.normal(0, noise, (120, 200))
    values[-1] = values[3]
    prints = fingerprint(values, [f"G{number}" for number in range(200)])
    assert first_copies(prints).tolist() == [*range(119), 3]
    assert (find_copies(prints[:50], prints[50:100]) == -1).all()
