import numpy as np
import pandas as pd
import pytest

from dr_models.analysis.explore.run import Settings, run_explore
from dr_models.analysis.inputs import Source
from dr_models.analysis.survival.run import Columns, read_cohort


class ThreeGenes:
    """Stands in for a trained encoder: its latents are the first three genes, and it saw four samples."""

    name, latent_names = "three", ("a", "b", "c")

    def __init__(self, folder):
        pass

    def encode(self, frame):
        return frame.to_numpy()[:, :3]

    def seen(self, frame):
        return np.arange(len(frame)) < 4


@pytest.fixture
def logged():
    return pd.DataFrame(np.random.default_rng(0).normal(9, 2, (20, 50))).add_prefix("G").rename("S{}".format)


@pytest.fixture
def source(tmp_path, monkeypatch, logged):
    monkeypatch.setattr("dr_models.encoder.frozen.FrozenEncoder", ThreeGenes)
    table = (2**logged - 1).assign(time=np.arange(20) + 1, status=["dead", "alive"] * 10)
    table.to_csv(tmp_path / "table.csv", index_label="sample")
    return Source(tmp_path / "table.csv", encoder=tmp_path)


def test_survival_works_on_the_latents_of_log2_values(source, logged):
    cohort = read_cohort(source, Columns())
    assert list(cohort.features) == ["a", "b", "c"]
    np.testing.assert_allclose(cohort.features, logged.iloc[:, :3], rtol=1e-6)
    assert "4 of the 20 samples" in cohort.notes[-1]


def test_explore_keeps_the_latents_own_spread(source, logged, tmp_path):
    run_explore(source, "status", Settings(n_permutations=9), tmp_path)
    total = pd.read_csv(tmp_path / "variance.tsv", sep="\t")["eigenvalue"].sum()
    assert total == pytest.approx(logged.iloc[:, :3].var().sum(), rel=1e-5)
