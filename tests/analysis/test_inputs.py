from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from dr_models.analysis.explore.run import ExploreSettings, run_explore
from dr_models.analysis.survival.cohort import Columns, read_cohort
from dr_models.data.options import StudyOptions


class ThreeGenes:
    """Stands in for a trained encoder: its latents are the first three genes, and it saw four samples."""

    name, latent_names = "three", ("a", "b", "c")
    genes, probes = ("G0", "G1", "G2"), MappingProxyType({"G0": "weak_at"})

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
    for module in ("survival.cohort", "explore.run"):
        monkeypatch.setattr(f"dr_models.analysis.{module}.FrozenEncoder", ThreeGenes)
    table = (2**logged - 1).assign(time=np.arange(20) + 1, status=["dead", "alive"] * 10)
    table.to_csv(tmp_path / "table.csv", index_label="sample")
    return tmp_path / "table.csv"


def test_survival_works_on_the_latents_of_log2_values(source, logged):
    cohort = read_cohort(source, StudyOptions(), Columns(), encoder=source)
    assert list(cohort.features) == ["a", "b", "c"]
    np.testing.assert_allclose(cohort.features, logged.iloc[:, :3], rtol=1e-6)
    assert "4 of the 20 samples" in cohort.notes[-1]


def test_explore_keeps_the_latents_own_spread(source, logged, tmp_path):
    run_explore(
        source, StudyOptions(label="status"), ExploreSettings(n_permutations=9), tmp_path, encoder=source
    )
    total = pd.read_csv(tmp_path / "variance.tsv", sep="\t")["eigenvalue"].sum()
    assert total == pytest.approx(logged.iloc[:, :3].var().sum(), rel=1e-5)


def test_an_encoder_gets_the_probes_that_it_was_trained_on(source, logged, tmp_path):
    table = pd.read_csv(source, index_col=0)
    table.rename(columns={"G0": "weak_at"}).assign(strong_at=9 * table["G0"]).to_csv(source)
    pairs = ["weak_at,G0", "strong_at,G0", *(f"{gene},{gene}" for gene in logged.columns[1:])]
    (probes := tmp_path / "probes.csv").write_text("\n".join(pairs))
    cohort = read_cohort(source, StudyOptions(probes=probes), Columns(), encoder=source)
    np.testing.assert_allclose(cohort.features["a"], logged["G0"])
