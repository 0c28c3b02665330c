import numpy as np
import pandas as pd
import pytest
import torch

from dr_models import Autoencoder, UserError, load_encoder, read_expression, train_encoder
from dr_models.data.simulate import Simulation
from dr_models.evaluation.verdict import against_pca


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    path = tmp_path_factory.mktemp("many") / "many.h5"
    Simulation(n_genes=200, n_programs=6).write_compendium(path, 1200)
    return path


def test_new_studies_pick_the_checkpoint_and_are_reported_one_by_one(many, fit, evaluate):
    run = fit("ae", f"data.path={many}")
    metrics, encoder, values = evaluate(run), load_encoder(run.path / "encoder"), read_expression(many)
    assert metrics["split"] == "study"
    assert metrics["parts"] == {
        "validation": "new studies",
        "test": "new studies",
        "known_studies": "new samples of known studies",
    }
    errors = (encoder.inverse_transform(encoder.transform(values)) - values.to_numpy()) / encoder.frozen.scale
    split = pd.read_csv(run.path / "split.tsv", sep="\t").assign(mse=np.square(errors).mean(1))
    expected = split.query("part != 'training'").groupby(["part", "study"])["mse"].mean()
    found = pd.DataFrame(metrics["studies"]).set_index(["part", "study"])["mse"].sort_index()
    pd.testing.assert_series_equal(found, expected, rtol=1e-4)
    assert metrics["training"]["best_score"] == pytest.approx(
        np.exp(np.log(found["validation"]).mean()), 1e-5
    )
    page = (run.path / "report.html").read_text()
    assert f"On {len(found['test'])} new studies" in page
    assert all(study in page for study in found["test"].index)


def test_a_new_level_or_contrast_costs_the_autoencoder_nothing(many, fit, evaluate):
    evaluate(run := fit("ae", f"data.path={many}", "model.n_latent=32", "model.n_axes=64", "model.lr=1e-9"))
    encoder, axes = load_encoder(run.path / "encoder"), run.load("best").network().axes
    torch.testing.assert_close(axes @ axes.T, torch.eye(64), atol=1e-5, rtol=0)
    other_lab = 1.3 * encoder.frozen.mean[None] - 1
    np.testing.assert_allclose(encoder.inverse_transform(encoder.transform(other_lab)), other_lab, atol=1e-3)


def test_the_default_size_follows_the_data():
    sizes = [Autoencoder().plan(19_863, rank)["n_latent"] for rank in (5, 30, 2554, 19_863)]
    assert sizes == [2, 8, 128, 1024]


@pytest.mark.parametrize("model", ["ae", "avae", "pca", "programs"])
def test_a_final_fit_trains_on_every_sample_of_a_tiny_study(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulation = Simulation(n_genes=300, n_programs=3)
    study = pd.DataFrame(simulation.study(0, 10), [f"s{row}" for row in range(10)], simulation.genes)
    trainer = {"max_epochs": 2, "accelerator": "cpu"}
    encoder = train_encoder(study, model, name="all", validation=0, test=0, trainer=trainer)
    assert encoder.frozen.seen(study).all()
    assert "No sample was held out" in (tmp_path / "checkpoints/all/report.html").read_text()
    assert '"test"' not in (tmp_path / "checkpoints/all/metrics.json").read_text()


def test_with_quantiles_every_increasing_scale_gives_the_training_latents(fit, evaluate, compendium):
    run = fit("pca", "data.quantiles=true")
    metrics, encoder, values = evaluate(run), load_encoder(run.path / "encoder"), read_expression(compendium)
    values = values.astype(float)
    latents = encoder.transform(values)
    parts = pd.read_csv(run.path / "split.tsv", sep="\t")["part"]
    np.testing.assert_allclose(latents[parts == "training"].mean(0), 0, atol=1e-3)
    assert metrics["test"]["mse"] < 0.5
    for other in (
        2**values,
        values * np.log(2),
        values.rank(axis=1),
        values.sub(values.mean(axis=1), axis=0),
    ):
        np.testing.assert_allclose(encoder.transform(other), latents, atol=1e-9)
    np.testing.assert_allclose(encoder.transform(values[:1]), latents[:1], atol=1e-9)
    with pytest.raises(UserError, match="centred or scaled by gene"):
        encoder.transform(values - values.mean())


@pytest.mark.parametrize(
    ("mse", "words"), [(1.0002, "level with"), (0.9, "10.0% below"), (1.2, "20.0% above")]
)
def test_the_verdict_says_which_way_the_mse_differs(mse, words):
    metrics = {"model": "ae", "split": "sample", "main_part": "test", "parts": {"test": "new samples"}}
    metrics |= {"test": {"mse": mse}, "pca": {"test": {"mse": 1}}}
    assert against_pca(metrics)[-1] == f"On new samples, the MSE is {words} an equal-sized PCA's."
