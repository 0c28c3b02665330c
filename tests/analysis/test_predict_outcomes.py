"""`fit` and `predict` beyond two classes of one study. All data are simulated, but for the shared studies."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, fit_predictor, load_predictor, load_study
from dr_models.analysis.predict.tissues import MARKERS
from dr_models.analysis.survival.clinical import clinical_errors
from dr_models.analysis.survival.cohort import read_cohort
from dr_models.analysis.survival.outcome import Columns
from dr_models.analysis.survival.reducers import SupervisedPCA
from dr_models.cli.predict import predict
from dr_models.cli.survival import survival
from dr_models.data.options import StudyOptions
from dr_models.report.figures import kaplan_meier

N_GENES = 300
LEVELS = np.random.default_rng(99).normal(8, 2, N_GENES)
OUTCOMES = {
    "two classes": lambda z: np.where(z > 0, "high", "low"),
    "three classes": lambda z: np.take(["a", "b", "c"], np.digitize(z, [-0.5, 0.5])),
    "continuous": lambda z: 50 + 10 * z,
}


def simulate(seed, n=60, effect=0.6, platform=0.0):
    """A study in which ten genes follow `z`. A `platform` shifts every gene, and those ten all upwards."""
    rng = np.random.default_rng(seed)
    z, values = (
        rng.normal(size=n),
        LEVELS + rng.normal(0, 0.5, (n, N_GENES)) + platform * rng.normal(size=N_GENES),
    )
    values[:, :10] += effect * z[:, None] + 3 * platform
    return pd.DataFrame(values).add_prefix("G").add_prefix(f"private{seed}-", axis=0), z


def save(path, frame, **annotations):
    frame.to_csv(path, index_label="sample")
    pd.DataFrame({"sample": frame.index} | annotations).to_csv(
        path.with_suffix(".samples.tsv"), sep="\t", index=False
    )
    return path


def run_predict(folder, study, **options):
    predict(folder, study, output := study.with_name("out.tsv"), overwrite=True, **options)
    scores = output.with_suffix(".score.json")
    return pd.read_csv(output, sep="\t"), json.loads(scores.read_text()) if scores.exists() else None


@pytest.mark.parametrize(("kind", "metric"), [("three classes", "mcc"), ("continuous", "r2")])
def test_other_outcomes_are_fitted_saved_predicted_and_reported(kind, metric, tmp_path):
    (frame, z), (new, new_z) = simulate(0), simulate(1)
    (sets := tmp_path / "sets.gmt").write_text(
        "<i>SET\tx\t" + "\t".join(frame.columns[:10]) + "\nREST\tx\t" + "\t".join(frame.columns[50:90])
    )
    fitted = fit_predictor(frame, tmp_path / "p", labels=OUTCOMES[kind](z), genesets=sets, repeats=1)
    pd.testing.assert_frame_equal(load_predictor(tmp_path / "p").predict(new), fitted.predict(new))
    table, scores = run_predict(
        tmp_path / "p", save(tmp_path / "new.csv", new, label=OUTCOMES[kind](new_z)), label="label"
    )
    assert min(fitted.summary["cross_validation"][metric], scores[metric]) > 0.6
    assert table["driver_1"].isin(frame.columns[:10]).mean() > 0.7
    assert table.filter(regex="^p_").sum(axis=1).tolist() == pytest.approx([len(fitted.classes) / 3] * 60)
    assert {each["gene_set"] for each in fitted.summary["gene_sets"]} == {"<i>SET"}
    of_fit, of_predict = ((tmp_path / name).read_text() for name in ("p/report.html", "out.report.html"))
    assert all("&lt;i&gt;SET" in page and "<img" in page for page in (of_fit, of_predict))
    assert sorted(path.suffix for path in (tmp_path / "p/report-figures").iterdir()) == [".svg", ".tsv"]
    assert "private" not in of_fit and ("confusion" in of_fit) == bool(fitted.classes)
    with pytest.raises(UserError, match="exactly two classes"):
        fit_predictor(frame, labels=OUTCOMES[kind](z), penalty="lasso")


def test_a_few_numbers_are_classes_unless_said_otherwise():
    frame, grades = simulate(0, 30)[0], np.arange(30) % 3 + 1
    assert fit_predictor(frame, labels=grades, repeats=1).classes == ("1", "2", "3")
    assert fit_predictor(frame, labels=grades, repeats=1, outcome="continuous").outcome == "continuous"
    assert [len(fit_predictor(frame, labels=np.arange(30) % n / 2, repeats=1).classes) for n in (5, 6)] == [
        5,
        0,
    ]
    assert fit_predictor(frame, labels=["a", "b", "Unknown"] * 10, repeats=1).classes == ("a", "b")
    assert fit_predictor(frame, labels=["a", "unknown"] * 15, repeats=1).classes == ("a", "unknown")
    assert fit_predictor(frame, labels=["unknown", *range(29)], repeats=1).summary["n_samples"] == 29
    with pytest.raises(UserError, match=r"holds numbers, but also >89"):
        fit_predictor(frame, labels=[">89", *range(29)])
    with pytest.raises(UserError, match=r"class 'typo'.*--merge"):
        fit_predictor(frame, labels=["typo", *["a", "b"] * 14, "a"])


def repeated_patients(seed, n_patients=40):
    """Three like samples a patient; and for each sample its patient, and their outcome and age, shuffled."""
    frame, z = simulate(seed, n_patients)
    rng, patients = np.random.default_rng([seed, 1]), np.arange(3 * n_patients) // 3
    frame = frame.iloc[patients].reset_index(drop=True) + rng.normal(0, 0.15, (len(patients), N_GENES))
    return (
        frame.add_prefix("s", axis=0),
        patients,
        rng.permutation(z)[patients],
        rng.normal(60, 9, n_patients)[patients],
    )


@pytest.mark.parametrize("kind", OUTCOMES)
def test_shuffled_outcomes_score_chance_with_covariates_and_repeated_patients(kind):
    """The mean over eight studies has a standard error of about 0.06. The leak would give 0.9."""
    found = []
    for seed in range(8):
        frame, patients, z, age = repeated_patients(seed)
        labels = pd.DataFrame({"label": OUTCOMES[kind](z), "patient": patients, "age": age}, frame.index)
        summary = fit_predictor(frame, labels=labels, adjust="age", repeats=1).summary
        scores, adjusted = summary["cross_validation"], summary["adjusted"]
        metric = "mcc" if "mcc" in scores else "r"
        found.append(
            [
                scores[metric],
                adjusted["covariates"][metric],
                adjusted["both"][metric],
                adjusted["gain"]["low"] > 0,
            ]
        )
    *means, share_of_clear_gains = np.mean(found, axis=0)
    assert max(means) < 0.12 and share_of_clear_gains <= 1 / 8
    leaky = fit_predictor(frame, labels=labels, patient="none", repeats=1).summary["cross_validation"]
    assert leaky[metric] > 0.7


def test_shuffled_survival_scores_chance_with_covariates_and_repeated_patients():
    def errors(seed, patient=None):
        frame, patients, z, age = repeated_patients(seed, 60)
        clinical = {"time": np.exp(-z), "status": (patients % 5 > 0) * 1, "patient": patients, "age": age}
        options = StudyOptions(labels=pd.DataFrame(clinical, frame.index), patient=patient)
        cohort = read_cohort(frame, options, Columns("time", "status", None), adjust=["age"])
        rng = np.random.default_rng(seed)
        x, covariates = cohort.features.to_numpy(float), cohort.covariates.to_numpy()
        training = rng.permutation(len(x)) < 0.6 * len(x)
        found = clinical_errors(x, covariates, cohort.outcome, training, SupervisedPCA(3, 50), rng)
        return [row["error"] for row in found]

    np.testing.assert_allclose(np.mean([errors(seed) for seed in range(10)], axis=0), 0.5, atol=0.05)
    assert np.mean([errors(seed, patient="none")[1] for seed in range(3)]) < 0.4  # the leak


@pytest.mark.parametrize("kind", OUTCOMES)
def test_expression_adds_nothing_where_it_only_reflects_a_covariate(kind):
    (frame, z), noise = simulate(0, 90), np.random.default_rng(5).normal(size=90)
    labels = pd.DataFrame(
        {"label": OUTCOMES[kind](z + noise / 2), "age": z, "sex": ["f", "m", ""] * 30}, frame.index
    )
    explained, unrelated = (
        fit_predictor(frame, labels=labels, adjust=name, repeats=1).summary for name in ("age,sex", "sex")
    )
    assert explained["cross_validation"] == unrelated["cross_validation"]
    assert explained["adjusted"]["gain"]["low"] < 0 < unrelated["adjusted"]["gain"]["low"]
    assert explained["adjusted"]["gain"]["difference"] < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": "label"}, "is the outcome"),
        ({"adjust": "weight"}, "no column 'weight'"),
        ({"adjust": "name"}, "too many"),
        ({"adjust": "site"}, "same in every sample"),
        ({"adjust": "name", "penalty": "lasso"}, "needs the weighted ridge"),
        ({"cohort": "site"}, "none can be held out"),
        ({"outcome": "continuous"}, "needs numbers"),
    ],
)
def test_bad_options_are_explained(options, message):
    frame = simulate(0, 20)[0]
    labels = pd.DataFrame({"label": ["a", "b"] * 10, "name": frame.index, "site": "x"}, frame.index)
    with pytest.raises(UserError, match=message):
        fit_predictor(frame, labels=labels, **options)


def test_several_studies_are_joined_and_each_is_held_out(tmp_path):
    paths = []
    for seed in range(3):
        frame, z = simulate(seed, 30, platform=0.2)
        patients = [f"TCGA-A1-{29 * seed + row:04}" for row in range(30)]  # two are in two studies
        frame = frame.drop(columns=f"G{20 + seed}").set_axis([f"s{row}" for row in range(30)])
        paths.append(
            save(tmp_path / f"{seed}.csv", frame, label=OUTCOMES["two classes"](z), patient=patients)
        )
    (index := tmp_path / "index.tsv").write_text("id\tpair_id\n0\tg\n1\tg\n2\tg\n2\th\n1\th\n")
    fitted = fit_predictor(paths, repeats=1)
    summary = fitted.summary
    assert (summary["scheme"], summary["n_samples"], summary["n_patients"]) == ("leave_one_out", 90, 88)
    assert len(fitted.genes) == N_GENES - 3
    assert [each["auroc"] > 0.9 for each in summary["cohorts"]["each"]] == [True] * 3
    assert (
        fit_predictor(index, group="G", repeats=1).summary["cross_validation"] == summary["cross_validation"]
    )
    with pytest.raises(UserError, match="It has g, h"):
        fit_predictor(index, group="typo")


@pytest.mark.parametrize("column", ["study", "Batch"])
def test_a_label_that_is_just_the_study_is_refused_and_one_that_nearly_is_scores_chance(column):
    frame = pd.concat([simulate(seed, 40, effect=0, platform=0.5 * seed)[0] for seed in range(2)])
    labels = pd.DataFrame(
        {"label": np.repeat(["a", "b"], 40), column: np.repeat(["x", "y"], 40)}, frame.index
    )
    with pytest.raises(UserError, match=f"label is just the {column.lower()}"):
        fit_predictor(frame, labels=labels)
    labels["label"] = np.repeat(["a", "b", "a", "b"], [34, 6, 6, 34])
    fooled, across = (
        fit_predictor(frame, labels=labels, repeats=1, cohort=each).summary for each in ("none", None)
    )
    assert fooled["cross_validation"]["mcc"] > 0.5 > 2 * across["cross_validation"]["mcc"]
    labels["label"] = np.repeat(["a", "b", "c"], [20, 20, 40])
    with pytest.raises(UserError, match="some classes never meet"):
        fit_predictor(frame, labels=labels)


def test_one_study_with_both_classes_is_scored_within_it(caplog):
    frame = pd.concat([simulate(seed, 40, effect=0, platform=0.5 * seed)[0] for seed in range(2)])
    labels = pd.DataFrame(
        {"label": ["a", "b"] * 20 + ["b"] * 40, "study": np.repeat(["x", "y"], 40)}, frame.index
    )
    summary = fit_predictor(frame, labels=labels, repeats=1).summary
    assert summary["scheme"] == "train90" and summary["cross_validation"]["auroc"] < 0.7
    assert "No score across" in caplog.text


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_reference_or_a_prevalence_resets_the_threshold(kind, tmp_path):
    (frame, z), (new, new_z) = simulate(0), simulate(1, platform=0.5)
    fitted = fit_predictor(frame, folder := tmp_path / "p", labels=OUTCOMES[kind](z), repeats=1)
    truth, metric = (
        pd.Series(OUTCOMES[kind](new_z), new.index, name="label"),
        "mcc" if fitted.classes else "r2",
    )
    known = truth.groupby(truth).head(3) if fitted.classes else truth[:5]
    known.to_csv(reference := tmp_path / "reference.csv", index_label="sample")
    study = save(tmp_path / "new.csv", new, label=truth.to_numpy())
    assert np.mean(fitted.predict(new)["predicted"] == truth.to_numpy()) < 0.65
    table, scores = run_predict(folder, study, label="label", reference=reference)
    assert scores[metric] > 0.6 and scores["n_scored"] == 60 - len(known) == 60 - table["is_reference"].sum()
    in_python = fitted.for_cohort(new, reference=known).predict(new)
    np.testing.assert_allclose(fitted.prediction_in(in_python), fitted.prediction_in(table), atol=1e-4)
    if fitted.classes:
        shares = truth.value_counts(normalize=True)
        called = fitted.for_cohort(new, prevalence=shares[1:].to_dict()).predict(new)["predicted"]
        assert called.value_counts(normalize=True).to_dict() == pytest.approx(shares.to_dict(), abs=0.02)
        assert np.mean(called == truth.to_numpy()) > 0.75


def test_a_threshold_is_not_reset_on_bad_grounds():
    frame, z = simulate(0, 30)
    fitted = fit_predictor(frame, labels=OUTCOMES["two classes"](z), repeats=1)
    cases = [
        ({"reference": {frame.index[0]: "HIGH"}}, "no sample of low"),
        ({"reference": {"stranger": "high"}}, "not in the study"),
        ({"reference": {frame.index[0]: "sick"}}, "knows high and low"),
        ({"reference": {frame.index[0]: "high"}, "prevalence": "high=0.3"}, "either"),
        *(
            ({"prevalence": each}, "as in low=0.50")
            for each in ("0.3", "high=30", "high=x", "high=0.3,low=0.3")
        ),
    ]
    for options, message in cases:
        with pytest.raises(UserError, match=message):
            fitted.for_cohort(frame, **options)
    with pytest.raises(UserError, match="at least 10 samples"):
        fitted.for_cohort(frame[:3], prevalence="high=0.3")


def test_another_tissue_is_refused_and_a_stray_sample_is_marked(caplog):
    rng, liver = np.random.default_rng(0), MARKERS["liver"].split()
    frame = (
        pd.DataFrame(rng.normal(8, 2, 2500) + rng.normal(0, 0.4, (30, 2500)))
        .add_prefix("G")
        .add_prefix("s", axis=0)
    )
    frame[liver] = rng.normal(4, 0.4, (30, len(liver)))
    fitted, new = fit_predictor(frame[:20], labels=["a", "b"] * 10, repeats=1), frame[20:].copy()
    new.loc["s20", liver] = 14
    assert fitted.predict(new)["other_tissue"].tolist() == ["liver genes high"] + [""] * 9
    assert "1 of the 10 samples (s20)" in caplog.text
    with pytest.raises(UserError, match="another tissue"):
        fitted.predict(new[:1])
    assert len(fitted.predict(new[:1], any_tissue=True)) == 1


def test_an_arthritis_predictor_refuses_liver_but_not_other_synovium(shared, tmp_path):
    folder = shared / "data" / "studies"
    fitted = fit_predictor(folder / "GSE55235.h5", tmp_path / "p", repeats=1)
    assert not fitted.predict(load_study(folder / "GSE55457.h5"))["other_tissue"].any()
    with pytest.raises(UserError, match=r"48 of the 48.*liver genes high"):
        predict(tmp_path / "p", folder / "TCGA-LIHC-normal.h5", tmp_path / "out.tsv")
    assert [path.name for path in tmp_path.iterdir()] == ["p"]


def test_a_survival_model_is_saved_compared_with_covariates_and_applied(tmp_path):
    def cohort(seed):
        (frame, z), rng = simulate(seed, 120), np.random.default_rng([seed, 1])
        time, age = rng.exponential(np.exp(-1.5 * z)), rng.normal(60, 9, 120)
        return save(tmp_path / f"{seed}.csv", frame, months=time, dead=[1, 1, 1, 0] * 30, age=age)

    options = {"time": "months", "event": "dead", "genes": 10, "trees": 0, "splits": 4, "jobs": 1}
    survival([cohort(0)], folder := tmp_path / "model", adjust="age", **options)
    both = pd.read_csv(folder / "added_by_expression.tsv", sep="\t").iloc[0]
    assert both["covariates_error"] > 0.4 and both["difference"] < -0.15
    assert "What expression adds" in (folder / "report.html").read_text()
    table, scores = run_predict(folder, new := cohort(1), time="months")
    assert scores["concordance"] > 0.67 and scores["n_events"] == 90  # the true risk has 0.72
    assert ((table["risk"] > 0) == (table["predicted"] == "high")).all()
    assert "Kaplan-Meier" in (tmp_path / "out.report.html").read_text()
    table, scores = run_predict(folder, new, prevalence="high=0.25")
    assert scores is None and (table["predicted"] == "high").sum() == 30
    assert run_predict(folder, tmp_path / "0.csv", time="months")[1]["n_scored"] == 0
    with pytest.raises(UserError, match="is the outcome"):
        survival([new], folder, adjust="months", overwrite=True, **options)


def test_kaplan_meier_curves_have_bands_and_numbers_at_risk():
    time, groups = np.arange(1.0, 41), pd.Series(["high"] * 20 + ["low"] * 20)
    curves, table = kaplan_meier(time, time % 4 > 0, groups, "Months").axes
    at_risk = {text.get_position(): text.get_text() for text in table.texts}
    assert [at_risk[month, row] for row in (0, 1) for month in (0, 10, 30)] == [
        "20",
        "11",
        "0",
        "20",
        "20",
        "11",
    ]
    assert len(curves.collections) == 2


def test_a_default_fit_on_genes_imports_neither_torch_nor_numba(tmp_path):
    frame, z = simulate(0, 20)
    study = save(tmp_path / "study.csv", frame, label=OUTCOMES["two classes"](z))
    program = (
        "import sys; from dr_models.cli.main import build_app\n"
        "build_app()(sys.argv[1:], standalone_mode=False)\n"
        "print({'torch', 'numba', 'sklearn'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "fit", study, "-o", tmp_path / "p"], capture_output=True, text=True
    )
    assert done.stdout.startswith("Cross-validated") and done.stdout.endswith("set()\n"), done.stderr
