import shutil
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dr_models import UserError, load_encoder, r_difference_95, read_expression
from dr_models.data.simulate import Simulation
from dr_models.evaluation import correlations


@pytest.mark.parametrize("model", ["ae_plain", "avae", "cica"])
def test_figures_match_a_direct_computation(model, fit, evaluate, compendium):
    run = fit(model)
    metrics, encoder, study = evaluate(run), load_encoder(run.path / "encoder"), read_expression(compendium)
    parts = np.loadtxt(run.path / "split.tsv", str, delimiter="\t", skiprows=1, usecols=3)
    training, test = (study[parts == part].to_numpy(float) for part in ("training", "test"))
    mean, scale = training.mean(0), training.std(0)
    pca = PCA(metrics["n_latent"], svd_solver="full").fit((training - mean) / scale)
    by_pca = pca.inverse_transform(pca.transform((test - mean) / scale)) * scale + mean
    for figures, decoded in (
        (metrics, encoder.inverse_transform(encoder.transform(test))),
        (metrics["pca"], by_pca),
    ):
        expected = {
            "mse": np.square((decoded - test) / scale).mean(),
            "mse_log2": np.square(decoded - test).mean(),
            "r_difference_95": r_difference_95(test, decoded),
            "r_difference_95_floor": r_difference_95(test, training),
        }
        assert {name: figures["test"][name] for name in expected} == pytest.approx(expected, abs=2e-5)


def test_the_report_says_when_training_added_nothing_and_escapes_names(fit, evaluate):
    run = fit("ae", "model.lr=1e-9", name="'<b>'")
    run = type(run)(run.path.with_name("<b>"))
    evaluate(run)
    page = (run.path / "report.html").read_text()
    assert "Training added nothing" in page
    assert "<b>" not in page
    assert (run.path / "encoder" / "README.md").read_text().startswith("# &lt;b&gt;\n")


def test_the_report_leads_with_genes_and_the_curves_are_a_table(fit, evaluate, altered):
    path = altered(lambda values, samples: samples.insert(0, "tissue", ["gut", "skin"] * 120))
    evaluate(run := fit("cica", f"data.path={path}"))
    page = (run.path / "report.html").read_text()
    assert (
        page.index("Consensus ICA found")
        < page.index("(+) G0")
        < page.index("by tissue")
        < page.index("Converg")
    )

    evaluate(run := fit("ae", name="network"))
    curves = pd.read_csv(run.path / "learning_curves.tsv", sep="\t")
    assert curves["epoch"].tolist() == [0, 1, 2, 3]
    events = EventAccumulator(str(run.path / "logs")).Reload()
    assert sorted({tag.split("/")[0] for tag in events.Tags()["scalars"]})[:2] == ["training", "validation"]
    assert [event.value for event in events.Scalars("validation/mse")] == pytest.approx(
        curves["validation/mse"]
    )


def test_a_moved_compendium_is_fine_and_another_is_not(fit, evaluate, altered):
    path = altered(lambda values, samples: None)
    run = fit("pca", f"data.path={path}")
    moved = path.rename(path.with_name("moved.h5"))
    with pytest.raises(UserError, match=r"data\.path"):
        evaluate(run)
    before = evaluate(run, data_path=moved)
    with pytest.raises(UserError, match="expression values"):
        evaluate(run, data_path=altered(lambda values, samples: values.__imul__(1.01)))
    assert evaluate(run, data_path=moved) == before


def test_the_floor_with_more_rows_than_genes(fit, evaluate, tmp_path):
    Simulation(n_genes=30, n_programs=3).write_compendium(tmp_path / "tall.h5", 200)
    with h5py.File(tmp_path / "tall.h5", "r+") as file:
        file["expression"][:, 4] = 7.1
    run = fit("pca", "data.path=tall.h5")
    parts = np.loadtxt(run.path / "split.tsv", str, delimiter="\t", skiprows=1, usecols=3)
    study = read_expression(tmp_path / "tall.h5")
    expected = r_difference_95(study[parts == "test"], study[parts == "training"])
    assert evaluate(run)["test"]["r_difference_95_floor"] == pytest.approx(expected, abs=2e-5)


def test_an_edited_model_card_stays_and_an_unedited_one_is_renewed(fit, evaluate):
    evaluate(run := fit("ae_plain", "trainer.max_epochs=1"))
    card = run.path / "encoder" / "README.md"
    mse = evaluate(fit("ae_plain", "resume=true"))["test"]["mse"]
    assert f"| {mse:.4f} |" in card.read_text()
    card.write_text(edited := card.read_text() + "Cite us.")
    evaluate(run)
    assert card.read_text() == edited
    assert f"| {mse:.4f} |" in card.with_name("README.generated.md").read_text()


def test_the_export_does_not_wait_for_the_metrics(fit, evaluate, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    run = fit("pca")
    monkeypatch.setattr("dr_models.evaluation.run.evaluate_network", out_of_memory)
    with pytest.raises(UserError, match="machine ran out of memory"):
        evaluate(run)
    assert load_encoder(run.path / "encoder").n_features_in_ == 400


def test_correlations_that_are_not_held_give_the_same_figures(fit, evaluate, altered, monkeypatch, tmp_path):
    def change(values, samples):
        values[:, 0], values[:40, 5:9] = 0.1, np.nan

    run = fit("avae", f"data.path={altered(change)}", "data.test=0.4", "data.validation=0.3")
    held = evaluate(run)
    shutil.rmtree(tmp_path / ".dr_models_cache")
    monkeypatch.setattr(correlations, "_MOST_HELD", 0)
    monkeypatch.setattr(correlations, "streamed_strips", None)
    recomputed = evaluate(run)
    assert recomputed["test"] == pytest.approx(held["test"], abs=2e-5)
    assert recomputed["left_out_of_r_difference_95"] == held["left_out_of_r_difference_95"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_memory_does_not_grow_with_the_square_of_the_genes(fit, tmp_path):
    Simulation(n_genes=20_000, n_programs=3).write_compendium(tmp_path / "wide.h5", 40)
    fit("pca", "data.path=wide.h5")
    code = (
        "from dr_models.evaluation.run import evaluate_run\n"
        "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])\n"
        "before = peak(); evaluate_run('checkpoints/run', accelerator='cpu'); print(peak() - before)"
    )
    kilobytes = int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert kilobytes < 800_000  # the correlations of one part alone
