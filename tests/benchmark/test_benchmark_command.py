import numpy as np
import pandas as pd
import pytest

from dr_models import UserError
from dr_models.benchmark.index import read_index
from dr_models.benchmark.run import check_output, score_studies
from dr_models.benchmark.settings import BenchmarkSettings
from dr_models.cli.benchmark import run
from dr_models.cli.settings import run_with_hydra
from dr_models.data.options import StudyOptions
from dr_models.phenotype.studies import read_labelled

QUICK = ["n_repeats=2", "n_permutations=2", "ica_runs=3", "ica_components=5", "schemes=[train20]"]


@pytest.mark.slow
def test_the_command_writes_the_same_tables_with_any_number_of_workers(
    cli, make_study, write_index, tmp_path
):
    studies = [make_study(name, effect=1, seed=seed, pair_id="p") for seed, name in enumerate("ab")]
    index = write_index(tmp_path / "studies", *studies, make_study("tiny", (1, 9)))
    done = cli("benchmark", f"studies={index}", *QUICK, "n_jobs=2", cwd=tmp_path)
    assert "tiny (train20): class 'control'" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"studies", "results"}
    run_with_hydra("benchmark", run, [f"studies={index}", *QUICK, "n_jobs=1", f"out={tmp_path / 'alone'}"])
    for name in ("results.tsv", "pairs.tsv", "differences.tsv", "summary.md"):
        assert (tmp_path / "results" / name).read_text() == (tmp_path / "alone" / name).read_text()
    results = pd.read_csv(tmp_path / "results" / "results.tsv", sep="\t")
    assert len(results) == len(results.groupby(["study", "representation", "penalty", "scheme"])) == 2 * 5 * 6
    assert results[["mcc", "auroc", "ari", "one_minus_brier", "p_value"]].notna().all(axis=None)
    assert "did best" in (tmp_path / "results" / "report.html").read_text()


def test_one_study_needs_no_index_and_the_published_protocol_is_marked(make_study, write_index, tmp_path):
    write_index(tmp_path, make_study("<b>"))
    files = [f"expression='{tmp_path}/<b>.tsv'", f"labels='{tmp_path}/<b>.samples.tsv'", f"out={tmp_path}"]
    options = ["representations=gene", "n_repeats=1", "n_permutations=0", "n_jobs=1", "protocol=paper"]
    run_with_hydra("benchmark", run, files + options)
    report = (tmp_path / "report.html").read_text()
    assert "optimistic" in report
    assert "&lt;b&gt;" in report
    assert pd.read_csv(tmp_path / "results.tsv", sep="\t")["optimistic"].all()


def test_a_sweeps_trials_keep_their_own_tables_and_share_their_runs(
    make_study, write_index, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_index(tmp_path, make_study("a"), make_study("b", seed=1))
    options = ["studies=index.tsv", "representations=gene", "penalties=none", "n_jobs=1", *QUICK]
    run_with_hydra("benchmark", run, ["-m", "only=a,b", *options])
    assert [pd.read_csv(f"results/{trial}/results.tsv", sep="\t")["study"].item() for trial in "01"] == [
        "a",
        "b",
    ]
    assert len(list((tmp_path / "results" / "cache").iterdir())) == 2


def test_someone_elses_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.tsv").write_text("mine")
    with pytest.raises(UserError, match="overwrite=true"):
        check_output(tmp_path, overwrite=False)


def test_labels_may_come_in_any_order_and_letter_case(make_study, write_index, tmp_path):
    study = make_study()
    write_index(tmp_path, study)
    labels = pd.read_csv(tmp_path / "a.samples.tsv", sep="\t")
    labels.loc[::2, "label"] = labels["label"].str.upper() + " "
    labels.loc[0, "label"] = "NA"
    labels["patient"] = ["", "", "", "", "P1", "p1"] + [f"Q{i}" for i in range(24)]
    labels.drop(index=1).iloc[::-1].rename(columns=str.title).to_csv(tmp_path / "l.csv", sep=";", index=False)
    read = read_labelled(tmp_path / "a.tsv", StudyOptions(tmp_path / "l.csv"))
    assert list(read.expression.index) == list(study.expression.index[2:])
    np.testing.assert_array_equal(read.y, study.y[2:])
    assert read.patients[:5].tolist() == [0, 1, 2, 2, 3]


def test_a_study_that_cannot_be_read_leaves_the_others(make_study, write_index, tmp_path):
    index = write_index(tmp_path, *map(make_study, ["good", "absent", "one", "unlabelled", "ids"]))
    (tmp_path / "absent.tsv").unlink()
    (tmp_path / "unlabelled.samples.tsv").unlink()
    for name, old, new in [("one", "control", "tumour"), ("ids", "ids-", "other")]:
        file = tmp_path / f"{name}.samples.tsv"
        file.write_text(file.read_text().replace(old, new))
    collection = read_index(index)
    assert [study.id for study in collection.studies] == ["good"]
    messages = {problem.study: problem.message for problem in collection.problems}
    assert list(messages) == ["absent", "one", "ids"]
    assert "at least two" in messages["one"]
    with pytest.raises(UserError, match="does not list typo"):
        read_index(index, ["typo"])


@pytest.mark.parametrize("classes", [["a", "b", "c"], [0, 1, 2]])
def test_labels_may_lie_in_the_expression_file_and_are_no_predictor(make_study, tmp_path, classes):
    study, path = make_study(), tmp_path / "study.csv"
    labels = [classes[2], *np.take(classes, study.y[1:])]
    study.expression.assign(**{"Drug response": labels, "Patient ID": np.arange(30) // 2}).to_csv(path)
    options = [f"expression={path}", f"out={tmp_path / 'out'}", "representations=gene", "n_jobs=1", *QUICK]
    with pytest.raises(UserError, match=r"no column 'label'.*Drug response"):
        run_with_hydra("benchmark", run, options)
    with pytest.raises(UserError, match="which no sample has"):
        run_with_hydra("benchmark", run, [*options, "label=drug_response", "classes=[a,z]"])
    run_with_hydra("benchmark", run, [*options, "label=drug_response", f"classes={classes[:2]}"])
    results = pd.read_csv(tmp_path / "out" / "results.tsv", sep="\t")
    assert set(zip(results["n_samples"], results["n_predictors"], strict=True)) == {(29, 60)}


def test_copies_and_patients_named_in_the_file_stay_together(make_study, write_index, tmp_path):
    study = make_study()
    write_index(tmp_path, study)
    frame = study.expression.copy()
    frame.iloc[3] = frame.iloc[2]
    frame.assign(patient_id=["p", "p", *[""] * 28]).to_csv(tmp_path / "b.csv")
    read = read_labelled(tmp_path / "b.csv", StudyOptions(tmp_path / "a.samples.tsv"))
    assert read.patients[:5].tolist() == [0, 0, 1, 1, 2]


def test_a_study_without_a_credible_component_keeps_its_other_rows(make_study, write_index, tmp_path):
    index = write_index(
        tmp_path, make_study("a", (50, 50), 4000, effect=0), make_study("b", (6, 6), effect=9)
    )
    options = ["representations=[gene,cica,pca]", "penalties=lasso", "n_jobs=1", "ica_runs=2", *QUICK[:2]]
    run_with_hydra("benchmark", run, [f"studies={index}", f"out={tmp_path}", "schemes=train20", *options])
    problem = pd.read_csv(tmp_path / "problems.tsv", sep="\t").iloc[0]
    assert (problem["study"], problem["scope"]) == ("a", "cica")
    assert "ica_components" in problem["message"]
    rows = pd.read_csv(tmp_path / "results.tsv", sep="\t").groupby("study")["representation"].agg(set)
    assert rows.to_dict() == {"a": {"gene", "pca"}, "b": {"gene", "cica", "pca"}}


def test_a_mistyped_pair_id_is_pointed_out(make_study, write_index, tmp_path, caplog):
    pair_ids = {"a": "RA", "b": "ra", "c": "ra.", "d": ""}
    read_index(write_index(tmp_path, *(make_study(name, pair_id=pair) for name, pair in pair_ids.items())))
    assert "only one study has the pair_id ra., so" in caplog.text


def test_a_reprocessed_copy_stays_with_its_original(make_study, write_index, tmp_path):
    study = make_study(n_genes=600)
    study.expression.iloc[1] = study.expression.iloc[0] + 0.25
    [read] = read_index(write_index(tmp_path, study)).studies
    assert read.patients[0] == read.patients[1] and len(set(read.patients)) == 29


@pytest.mark.parametrize(("patient", "is_scored"), [("TCGA-A1-{:04}", False), ("ctrl_{}", True)])
def test_a_pair_that_shares_patients_is_no_test(patient, is_scored, make_study, write_index, tmp_path):
    index = write_index(tmp_path, make_study("a", pair_id="p"), make_study("b", seed=1, pair_id="p"))
    for first, path in zip((0, 29), sorted(tmp_path.glob("*.samples.tsv")), strict=True):
        table = pd.read_csv(path, sep="\t").assign(patient=[patient.format(first + n) for n in range(30)])
        table.to_csv(path, sep="\t", index=False)
    settings = BenchmarkSettings(["gene"], ["ridge"], ["train20"], n_repeats=1, n_permutations=0)
    results = score_studies(read_index(index), [], settings)
    assert ("pair" in set(results.scores["scheme"])) == is_scored
    assert is_scored or "1 patients of b" in results.problems[0].message


def test_n_jobs_is_checked_even_when_every_run_is_cached(make_study, write_index, tmp_path):
    settings = BenchmarkSettings(["gene"], ["ridge"], ["train20"], n_repeats=1, n_permutations=0)
    job = read_index(write_index(tmp_path, make_study())), [], settings, tmp_path / "cache"
    score_studies(*job)
    with pytest.raises(UserError, match="n_jobs is 0"):
        score_studies(*job, n_jobs=0)
