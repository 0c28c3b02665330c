import json

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, read_expression, train_encoder
from dr_models.benchmark.run import score_encoders
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.cli.settings import compose_settings
from dr_models.data.compendium import open_compendium
from dr_models.sweeps.ranking import rank_trials
from dr_models.sweeps.trials import run_trial
from dr_models.training.run import train


@pytest.fixture
def scored(compendium, tmp_path, monkeypatch):
    """Index a study of the compendium under other names, labelled by its main axis; gives its old name."""
    monkeypatch.chdir(tmp_path)
    studies = open_compendium(compendium).samples["study"]
    name = studies.value_counts().index[0]
    frame = read_expression(compendium)[(studies == name).to_numpy()].iloc[:30]
    frame.index = [f"renamed{row}" for row in range(len(frame))]
    axis = np.linalg.svd(frame - frame.mean(), full_matrices=False)[0][:, 0]
    labels = pd.DataFrame({"sample": frame.index, "label": np.where(axis > np.median(axis), "a", "b")})
    frame.rename_axis("sample").to_csv("mine.tsv", sep="\t")
    labels.to_csv("mine.samples.tsv", sep="\t", index=False)
    (tmp_path / "index.tsv").write_text("id\tnote\nmine\tsimulated\n")
    return name


@pytest.fixture
def settings(small):
    ranked = ["name=s", "rank_by.studies=index.tsv", "rank_by.n_repeats=1"]
    return lambda *overrides, model="pca": compose_settings("train", *small(model), *ranked, *overrides)


def test_trials_of_any_size_are_ranked_by_the_benchmarks_gain(scored, settings, tmp_path):
    sizes = ["model.n_latent=1", "model.n_latent=12"]
    losses = [run_trial(settings(size), number, [size]) for number, size in enumerate(sizes)]
    sweep = tmp_path / "checkpoints" / "s"
    table = rank_trials(sweep)
    assert table["rank"].tolist() == [1, 2]
    assert table["trial"].tolist() == np.argsort(losses).tolist()

    protocol = BenchmarkSettings((), ("lasso", "elastic_net", "ridge"), n_repeats=1, n_permutations=0)
    scores = score_encoders([sweep / str(table["trial"][0]) / "encoder"], "index.tsv", settings=protocol)
    ours, genes = scores[scores["penalty"] == "selected"].groupby("representation", sort=False)["mcc"].mean()
    assert table["gain"][0] == pytest.approx(ours - genes) == -min(losses)

    split = pd.read_csv(sweep / "0" / "split.tsv", sep="\t")
    assert set(split["part"][split["study"] == scored]) == {"excluded"}


def test_train_honours_rank_by(scored, settings, compendium):
    assert train(settings())["gains"].keys() == {"gain", "gain_train90", "gain_train20"}
    encoder = train_encoder(compendium, "pca", n_latent=4, rank_by={"studies": "index.tsv", "n_repeats": 1})
    assert not encoder.frozen.seen(read_expression("mine.tsv")).any()


def test_weights_that_have_seen_the_study_are_refused(scored, settings, fit, altered, tmp_path):
    def replace(values, samples):
        rows = (samples["study"] == scored).to_numpy()
        values[rows] = np.random.default_rng(0).normal(values.mean(0), values.std(0), values[rows].shape)

    parent = fit("ae", name="parent")
    tuned = settings(f"init_from={parent.path}", f"data.path={altered(replace)}", model="ae")
    assert run_trial(tuned, 0, []) == np.inf
    record = json.loads((tmp_path / "checkpoints" / "s" / "0" / "trial.json").read_text())
    assert "training on samples of mine" in record["error"].replace("'", "")


def test_a_study_that_the_encoder_cannot_read_is_not_passed_over(scored, settings):
    pd.read_csv("mine.tsv", sep="\t").iloc[:, :30].to_csv("mine.tsv", sep="\t", index=False)
    with pytest.raises(UserError, match="cannot be scored on"):
        train(settings())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["rank_by.only=[other]"], "does not list"),
        (["rank_by.only=mine", "rank_by.studies=null"], "needs rank_by.studies"),
        (["rank_by.n_repeats=0"], "rank_by.n_repeats"),
        (["rank_by.harmonise=combat"], "rank_by.harmonise"),
    ],
)
def test_mistakes_are_named_before_training(overrides, message, scored, settings, tmp_path):
    with pytest.raises(UserError, match=message):
        train(settings(*overrides))
    assert not (tmp_path / "checkpoints").exists()


def test_the_recipe_gives_way_to_the_command_line():
    recipe = compose_settings("train", "recipe=transfer", "data.test=0.2")
    assert recipe["model"] == {"name": "programs", "n_latent": 96, "n_runs": 25}
    assert (recipe["data"]["validation"], recipe["data"]["test"]) == (0, 0.2)
