"""Other outcomes than two classes, groups of studies, and the comparisons between representations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, run_benchmark
from dr_models.benchmark.index import Collection, read_index
from dr_models.benchmark.run import score_studies, write_outputs
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.benchmark.statistics import paired_test

QUICK = BenchmarkSettings(["gene"], ["lasso", "weighted_ridge"], ["train20"], n_repeats=1, n_permutations=0)


def run(studies, **changes):
    return score_studies(Collection(list(studies)), [], replace(QUICK, **changes))


def test_three_classes_and_numbers_get_the_weighted_ridge_and_their_own_metrics(make_study, tmp_path):
    studies = [make_study("two")]
    for seed in (1, 2):
        study = make_study(sizes=(30, 30), seed=seed, effect=3)
        three = np.where(np.arange(60) < 15, 2, study.y)
        study.expression.iloc[:15, 10:15] += 3
        number = study.expression.iloc[:, :5].mean(axis=1).to_numpy(float)
        studies += [replace(study, id=f"three{seed}", y=three, classes=("a", "b", "c"), pair_id="c")]
        studies += [replace(study, id=f"number{seed}", y=number, classes=(), pair_id="n")]
    results = run(studies, representations=["gene", "pca", "lol"], n_permutations=9)
    rows = results.scores.query("representation == 'gene' and study != 'two'").set_index("study")
    assert set(rows["penalty"]) == {"weighted_ridge"} and set(rows["scheme"]) == {"train20", "pair"}
    assert rows["mcc"].fillna(rows["r"]).min() > 0.8 and set(rows["p_value"]) == {0.1}
    assert rows["mcc"].isna().equals(rows["r"].notna())
    assert {(each.scope, each.study[:6]) for each in results.problems} == {("lol", "number")}
    write_outputs(results, QUICK, tmp_path)
    differences = pd.read_csv(tmp_path / "differences.tsv", sep="\t").query(
        "scheme == 'train20' and representation == 'pca'"
    )
    assert differences.set_index("metric")["n"].to_dict() == {"mcc": 3, "r": 2}
    assert "Add weighted_ridge" in run(studies[:2], penalties=["lasso"]).problems[0].message


def test_only_numbers_still_give_a_report(make_study, tmp_path):
    frame = make_study().expression
    options = {"representations": ["gene", "pca"], "n_repeats": 1, "n_permutations": 0, "n_jobs": 1}
    scores = run_benchmark(frame, out=tmp_path, labels=frame.iloc[:, :5].sum(axis=1), **options)
    assert scores["r"].max() > 0.8
    assert "s r 0." in (tmp_path / "report.html").read_text()


def test_the_weighted_ridge_changes_nothing_for_the_papers_penalties(make_study):
    study = make_study(effect=0.8)
    alone, beside = run([study], penalties=["lasso"]).scores, run([study]).scores
    pd.testing.assert_frame_equal(alone, beside[:2])


def test_a_study_may_be_in_several_groups_and_each_member_is_left_out_in_turn(
    make_study, write_index, tmp_path
):
    studies = [make_study(name, seed=seed) for seed, name in enumerate("abc")]
    index = write_index(tmp_path / "here", *studies[:2])
    write_index(tmp_path / "there", studies[2])
    index.write_text("pair_id,id,folder\nx,a,here\nx,b,\nx,c,there\ny,a,here\ny,b,here\n")
    labels = [(f"{name}-{row}", name, "y", "pq"[row % 2]) for name in "ab" for row in range(20)]
    pd.DataFrame(labels, columns=["sample", "id", "pair_id", "label"]).to_csv(
        index.with_name("group_labels.tsv"), sep="\t", index=False
    )
    read = {study.id: (len(study.y), study.classes[0]) for study in read_index(index).studies}
    assert read == dict.fromkeys(("a:x", "b:x", "c"), (30, "control")) | {
        "a:y": (20, "p"),
        "b:y": (20, "p"),
    }
    scores = run(read_index(index, ["x"]).studies, schemes=[]).scores.query("penalty == 'weighted_ridge'")
    left_out = scores[scores["scheme"] == "leave_one_out"]
    assert left_out["trained_on"].tolist() == ["b:x + c", "a:x + c", "a:x + b:x"]
    assert left_out["mcc"].min() > 0.8 and len(scores) == 9
    index.write_text("pair_id,id\nx,a\nX,a\n")
    with pytest.raises(UserError, match="more than once"):
        read_index(index)


def test_batches_in_one_file_are_held_out_and_lead_the_summary(make_study, tmp_path):
    frame, batch = make_study(sizes=(40, 40), effect=0).expression, np.repeat([0, 1], 40)
    frame.iloc[40:, :20] += 3
    labels = pd.DataFrame({"label": np.repeat([0, 1, 0, 1], [34, 6, 6, 34]), "batch": batch}, frame.index)
    options = {
        "representations": ["gene"],
        "penalties": ["weighted_ridge"],
        "n_repeats": 2,
        "n_permutations": 3,
        "n_jobs": 1,
    }
    mcc = run_benchmark(frame, out=tmp_path, labels=labels, **options).set_index("scheme")["mcc"]
    assert mcc["train90"] > 0.5 > 2 * mcc["batches"]
    assert "batches" in (tmp_path / "summary.md").read_text().splitlines()[0]
    with pytest.raises(UserError, match="just the batch"):
        run_benchmark(frame, labels=labels.assign(label=batch), **options)


def test_ridge_on_a_studys_own_components_is_above_chance_but_for_the_published_protocol(make_study):
    study = make_study(sizes=(20, 20), n_genes=1000)
    study.expression.iloc[20:, :300] += 2
    options = {"representations": ["pca"], "penalties": ["ridge"], "schemes": ["train90"]}
    assert run([study], **options).scores["auroc"].min() == 1
    assert run([study], protocol="paper", **options).scores["auroc"].max() < 0.6


def test_every_representation_has_an_overlap_within_pairs_and_meets_every_other(make_study, tmp_path):
    studies = [make_study(name, seed=seed, effect=4, pair_id="p") for seed, name in enumerate("ab")]
    results = run(studies, representations=["gene", "pca", "lol", "cca"])
    overlap = results.pair_overlap.groupby("representation")["n_in_both"].agg(["size", "min"])
    assert (
        overlap["size"].to_dict() == {"gene": 1, "pca": 2, "lol": 2, "cca": 2} and overlap["min"].min() >= 1
    )
    write_outputs(results, QUICK, tmp_path)
    tests = pd.read_csv(tmp_path / "comparisons.tsv", sep="\t").query("scheme == 'train20'")
    means = (
        results.scores.query("scheme == 'train20' and penalty == 'selected'")
        .groupby("representation")["mcc"]
        .mean()
    )
    expected = means[tests["representation"]].to_numpy() - means[tests["baseline"]].to_numpy()
    assert len(tests) == 6 and tests["difference"].tolist() == pytest.approx(expected)
    assert "Figure S9" in (tmp_path / "report.html").read_text()


def test_the_report_of_one_study_promises_no_interval_and_no_test(make_study, tmp_path):
    write_outputs(run([make_study("one", effect=4)], representations=["gene", "lol", "cca"]), QUICK, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "lol and cca did best alike, with MCC 1.000 on one. The genes scored 0.9" in page
    assert not any(words in page for words in ("interval", "Figure 2", "Figure 3", "A star"))


@pytest.mark.parametrize(
    ("differences", "has_interval"), [([0.1, 0.2], False), ([-0.9, 0, 0.9], False), ([0.1, 0.2, 0.3], True)]
)
def test_an_interval_that_says_nothing_is_left_out(differences, has_interval):
    assert np.isfinite(paired_test(pd.Series(differences))["low"]) == has_interval
