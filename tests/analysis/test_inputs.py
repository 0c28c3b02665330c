from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from dr_models.analysis.explore.run import Settings, run_explore
from dr_models.analysis.inputs import Source, read_samples
from dr_models.analysis.survival.run import Columns, read_cohort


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
    monkeypatch.setattr("dr_models.analysis.inputs.FrozenEncoder", ThreeGenes)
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


def test_an_encoder_gets_the_probes_that_it_was_trained_on(source, logged, tmp_path):
    table = pd.read_csv(source.path, index_col=0)
    table.rename(columns={"G0": "weak_at"}).assign(strong_at=9 * table["G0"]).to_csv(source.path)
    pairs = ["weak_at,G0", "strong_at,G0", *(f"{gene},{gene}" for gene in logged.columns[1:])]
    (probes := tmp_path / "probes.csv").write_text("\n".join(pairs))
    features, _ = read_samples(replace(source, probes=probes), ["status"], "--samples")
    np.testing.assert_allclose(features["G0"], table["G0"])
