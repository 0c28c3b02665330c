from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dr_models.benchmark.index import Collection
from dr_models.benchmark.protocol import perform
from dr_models.benchmark.representations import Representation, make_predictors
from dr_models.benchmark.run import score_studies
from dr_models.benchmark.settings import REPRESENTATIONS, BenchmarkSettings
from dr_models.phenotype.labels import Labels

pytestmark = pytest.mark.filterwarnings("error:Logistic regression did not converge")
QUICK = BenchmarkSettings(["gene"], n_repeats=1, n_permutations=0, ica_runs=3, ica_components=5)


def run(studies, cache=None, **changes):
    return score_studies(Collection(list(studies)), [], replace(QUICK, **changes), cache)


@pytest.mark.parametrize("kind", REPRESENTATIONS)
def test_shuffled_labels_score_no_better_than_chance(make_study, kind):
    """Each permuted run is the whole protocol on newly shuffled labels. The mean's error is about 0.015."""
    study = make_study(sizes=(50, 50), n_genes=200)
    settings = replace(QUICK, penalties=["lasso", "ridge", "weighted_ridge"])
    predictors = make_predictors(Representation(kind, kind), [study.expression], settings)
    runs = [f"permuted {number}" for number in range(20)]
    records = perform(runs, "train20", kind, predictors, [Labels(study.y, study.patients)], settings)
    for penalty in ("lasso", "ridge", "selected", "weighted_ridge"):
        assert np.mean([record["scores"][penalty]["mcc"] for record in records.values()]) <= 0.05


def test_p_values_of_shuffled_labels_are_not_too_small(make_study):
    """Each p-value has a study of its own, since those of one study rise and fall together."""
    options = {"penalties": ["none"], "schemes": ["train20"], "n_permutations": 19}
    scores = pd.concat(
        run([make_study(effect=0, seed=seed)], representations=[kind], **options).scores
        for seed, kind in enumerate(REPRESENTATIONS * 8)
    )
    assert scores["p_value"].min() >= 1 / 20
    assert scores["p_value"].mean() > 0.35
    assert (scores["p_value"] <= 0.05).sum() <= stats.binom.ppf(0.99, len(scores), 0.05)


def test_the_published_protocol_scores_noise_highly_and_says_so(make_study):
    scores = run([make_study(effect=0)], representations=["cca"], protocol="paper").scores
    assert scores["mcc"].min() > 0.9
    assert scores["optimistic"].all()


def test_a_real_effect_is_found_and_its_genes_are_named(make_study):
    results = run([make_study()], penalties=["lasso"], schemes=["train90"], n_permutations=9)
    assert results.scores["mcc"].min() > 0.8
    assert results.scores["p_value"].tolist() == [0.1, 0.1]
    assert set(results.selection["predictor"][:3]) <= {f"GENE{j}" for j in range(5)}
    assert results.stability["nogueira"].item() > 0.5


def test_repeated_samples_of_a_patient_do_not_leak(make_study):
    study = make_study(sizes=(40, 40), effect=0, n_genes=200)
    twice = replace(study, expression=study.expression.iloc[np.repeat(range(80), 2)], y=study.y.repeat(2))
    options = {"penalties": ["ridge"], "schemes": ["train90"]}
    assert run([replace(twice, patients=np.arange(160))], **options).scores["mcc"].min() > 0.7
    assert run([replace(twice, patients=study.patients.repeat(2))], **options).scores["mcc"].max() < 0.35


def test_awkward_studies_give_a_result_or_a_message(make_study):
    flat = make_study("flat")
    flat.expression.iloc[:] = 5.0
    gaps = make_study("gaps")
    gaps.expression.iloc[::7, ::3] = np.nan
    studies = [
        make_study("two", (2, 12)),
        make_study("ten", (5, 5)),
        make_study("apart", effect=50),
        flat,
        gaps,
    ]
    results = run(studies, representations=REPRESENTATIONS)
    mcc = results.scores.set_index(["study", "representation", "penalty", "scheme"])["mcc"].sort_index()
    assert results.scores[["mcc", "auroc", "ari", "one_minus_brier"]].notna().all(axis=None)
    assert mcc["apart", "gene", "selected"].tolist() == [1, 1]
    assert mcc["gaps", "gene", "selected", "train90"] > 0.7
    assert mcc["flat"].max() <= 0
    assert len(mcc["ten"]) == 2 * len(mcc["two"]) == 60
    refused = {(problem.study, problem.scope) for problem in results.problems}
    assert refused == {("two", "train20")} | {("flat", kind) for kind in REPRESENTATIONS[1:]}


def test_a_pair_is_scored_both_ways_across_platforms(make_study):
    first, second = make_study("a", pair_id="p"), make_study("b", seed=1, pair_id="P")
    other_platform = (second.expression * 1.5 + 4).iloc[:, :50].iloc[:, ::-1].rename(columns=str.lower)
    studies = [first, replace(second, expression=other_platform)]
    for how, works in [("none", False), ("sample", True), ("cohort", True)]:
        results = run(studies, schemes=[], harmonise=how, n_permutations=19)
        selected = results.scores.query("penalty == 'selected'")
        assert selected[["trained_on", "study"]].to_numpy().tolist() == [["a", "b"], ["b", "a"]]
        assert ((selected["mcc"] > 0.5) == works).all()
        assert ((selected["p_value"] == 0.05) == works).all()
        assert results.pair_overlap["n_in_both"].item() >= 3


def test_pairs_that_share_samples_or_differ_in_labels_are_refused(make_study):
    first = make_study("a", n_genes=400, pair_id="p")
    renamed = replace(make_study("c", n_genes=400, seed=1, pair_id="p"), classes=("no", "yes"))
    results = run([first, make_study("b", n_genes=400, pair_id="p"), renamed], schemes=["train20"])
    messages = {problem.study: problem.message for problem in results.problems}
    assert "also in a" in messages["a to b"]
    assert "labels differ" in messages["a to c"]
    assert set(results.scores["scheme"]) == {"train20"}


def test_resuming_does_only_what_is_missing_or_changed(make_study, tmp_path, caplog):
    caplog.set_level("INFO", "dr_models")
    study, options = make_study(effect=0.7), {"schemes": ["train20"], "n_repeats": 3}
    run([study], tmp_path, schemes=["train20"])
    resumed = run([study], tmp_path, **options).scores
    assert "2 runs to do" in caplog.text
    pd.testing.assert_frame_equal(resumed, run([study], **options).scores)
    for changed, settings in [
        (replace(study, y=np.arange(30) % 2), {}),
        (make_study(seed=1), {}),
        (study, {"seed": 1}),
    ]:
        assert not run([changed], tmp_path, **options, **settings).scores["mcc"].equals(resumed["mcc"])
    for file in tmp_path.rglob("*.json"):
        file.write_text("{")
    pd.testing.assert_frame_equal(resumed, run([study], tmp_path, **options).scores)
