"""The commands as Python functions, on data in memory."""

import inspect
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import dr_models
from dr_models import UserError, fit_predictor, load_predictor, load_study, prepare_compendium, run_benchmark
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.cli.settings import compose_settings
from dr_models.data.compendium import open_compendium

QUICK = {
    "representations": ["gene"],
    "penalties": ["ridge"],
    "n_repeats": 1,
    "n_permutations": 0,
    "n_jobs": 1,
}


@pytest.fixture
def data():
    """Simulated counts of two classes, with two samples a donor."""
    anndata = pytest.importorskip("anndata")
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 2, 300) * rng.lognormal(0, 0.4, (40, 300))
    means[20:, :20] *= 4
    obs = pd.DataFrame({"disease": ["no"] * 20 + ["yes"] * 20, "donor": np.arange(40) // 2})
    obs.index = pd.Index([f"S{row}" for row in range(40)], dtype=object)
    return anndata.AnnData(
        rng.poisson(means), obs, pd.DataFrame(index=pd.Index([f"gene{n}" for n in range(300)], dtype=object))
    )


def test_the_whole_job_runs_from_an_anndata(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log2 = load_study(data).expression
    made = prepare_compendium({"a": data[:30], "b": data[30:].to_df()}, "c.h5", genes=list(data.var_names))
    assert open_compendium(made.output).samples["study"].tolist() == ["a"] * 30 + ["b"] * 10
    np.testing.assert_allclose(load_study(made).expression, log2, rtol=1e-6)

    cpu = {"n_latent": 4, "trainer": {"accelerator": "cpu"}}
    assert dr_models.train_encoder(made, "pca", **cpu).n_features_in_ == 300
    encoder = dr_models.train_encoder(data, "pca", "mine", **cpu)
    parts = pd.read_csv("checkpoints/mine/split.tsv", sep="\t").iloc[:, 3]
    assert parts.groupby(np.arange(40) // 2).nunique().max() == 1
    np.testing.assert_array_equal(encoder.transform(data), encoder.transform(log2))

    predictor = fit_predictor(data, "predictor", label="disease", encoder=encoder, repeats=1)
    assert predictor.summary["n_patients"] == 20 and predictor.summary["cross_validation"]["mcc"] > 0.8
    pd.testing.assert_frame_equal(load_predictor("predictor").predict(data), predictor.predict(log2))

    scores = run_benchmark(data, [encoder], "results", label="disease", **QUICK)
    assert set(scores["representation"]) == {"gene", "mine", "gene:mine"}
    np.testing.assert_allclose(pd.read_csv("results/results.tsv", sep="\t")["mcc"], scores["mcc"])


def test_a_loaded_study_serves_as_a_source(data, tmp_path):
    study = load_study(data, label="disease")
    assert fit_predictor(study, repeats=1, penalty="ridge").summary["n_patients"] == 20
    made = prepare_compendium(study, tmp_path / "c.h5", samples=data.obs[:9])
    np.testing.assert_allclose(
        load_study(made).expression[study.expression.columns], study.expression[:9], rtol=1e-6
    )


def test_without_an_output_nothing_is_written(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, labels = data.to_df(), data.obs["disease"]
    assert fit_predictor(frame, labels=labels, repeats=1, penalty="ridge").classes == ("no", "yes")
    assert run_benchmark(expression=frame, labels=labels, **QUICK)["mcc"].min() > 0.5
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "function", [fit_predictor, run_benchmark, lambda *a, **k: prepare_compendium(*a, "c.h5", **k)]
)
def test_a_misspelt_keyword_is_named(data, function):
    with pytest.raises(UserError, match=r"no setting lable\. Choose from .*label"):
        function(data, lable="disease")


def test_the_benchmarks_defaults_are_the_same_in_python_and_hydra():
    composed = compose_settings("benchmark")
    assert (
        BenchmarkSettings(**{name: composed[name] for name in asdict(BenchmarkSettings())})
        == BenchmarkSettings()
    )


@pytest.mark.parametrize("name", dr_models.__all__)
def test_every_public_name_documents_its_parameters(name):
    public = getattr(dr_models, name)
    if name != "UserError":
        parameters = inspect.signature(public).parameters
        assert [
            each
            for each in parameters
            if each not in public.__doc__ and each not in ("args", "kwargs", "settings")
        ] == []
