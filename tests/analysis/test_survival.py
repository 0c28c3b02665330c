import sys

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError
from dr_models.analysis.survival.cohort import Columns, read_cohort
from dr_models.analysis.survival.outcome import Outcome, read_events
from dr_models.analysis.survival.run import run_simulation, run_survival
from dr_models.analysis.survival.simulation import simulate_study
from dr_models.analysis.survival.validation import SHUFFLED, SurvivalSettings, validate_split
from dr_models.data.options import StudyOptions

QUICK = SurvivalSettings(n_genes=12, n_trees=10, jobs=1)


@pytest.fixture
def tables():
    x, outcome = simulate_study(120, 600, np.random.default_rng(0))
    samples = pd.Index([f"P{row:03}" for row in range(len(x))], name="sample")
    clinical = pd.DataFrame({"time": outcome.time, "status": outcome.event.astype(int)}, samples)
    return pd.DataFrame(x + 8, samples).add_prefix("GENE"), clinical


def save(folder, expression, clinical):
    expression.to_csv(folder / "expression.csv")
    clinical.to_csv(folder / "clinical.csv")
    return read_cohort(folder / "expression.csv", StudyOptions(folder / "clinical.csv"), Columns())


def read(folder, name):
    return pd.read_csv(folder / f"{name}.tsv", sep="\t")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1 0 1", None),
        ("1.0 0.0 1.0", None),
        ("TRUE FALSE true", None),
        ("Dead alive DECEASED", None),
        ("1:DECEASED 0:LIVING 1:DECEASED", None),
        ("yes no Y", None),
        ("2 1 2", ["2"]),
        ("1 2 1", ["1"]),
        ("cancer other unclear", ["Cancer", "unclear"]),
    ],
)
def test_events_are_read_in_every_usual_coding(cells, values):
    column = pd.Series([*cells.split(), "", "[Not Available]"], name="status")
    np.testing.assert_array_equal(read_events(column, values), [1, 0, 1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("status", "1 2"),
        ("status", "0 1 2"),
        ("censored", "0 1"),
        ("Survival", "yes no"),
        ("status", "dead ill"),
    ],
)
def test_a_doubtful_coding_is_asked_about(heading, cells):
    with pytest.raises(UserError, match=r"not clear.*--event-value"):
        read_events(pd.Series(cells.split(), name=heading))


def test_the_whole_analysis_finds_signal_and_its_baseline_does_not(tmp_path, tables):
    expression, clinical = tables
    clinical.iloc[0, 0] = np.nan
    run_survival(save(tmp_path, expression, clinical[::-1]), 5, QUICK, tmp_path)
    errors = read(tmp_path, "summary").set_index(["method", "model"])["error"]
    assert errors["supervised PCA"].max() < 0.4 < errors[SHUFFLED].min()
    assert read(tmp_path, "genes")["chosen_share"].sum() == pytest.approx(12)
    assert read(tmp_path, "hazard_ratios")["hazard_ratio"].median() > 1.5
    page = (tmp_path / "report.html").read_text()
    assert "P000" in page and page.count("<img") == 3


def test_test_outcomes_cannot_reach_anything_that_is_fitted():
    x, outcome = simulate_study(80, 200, np.random.default_rng(1))
    training = np.arange(80) < 56
    other = Outcome(np.where(training, outcome.time, outcome.time[::-1]), outcome.event | ~training)
    first, second = (
        validate_split(x, each, training, 1, SurvivalSettings(n_trees=0)) for each in (outcome, other)
    )
    assert first.chosen.equals(second.chosen) and first.risks.equals(second.risks)
    assert first.errors["n_genes"].equals(second.errors["n_genes"])
    assert not first.errors["error"].equals(second.errors["error"])


def test_a_patient_and_a_copied_sample_count_once(tmp_path, tables):
    expression, clinical = tables
    expression.iloc[100] = expression.iloc[50]
    clinical.iloc[1:40:2], clinical.iloc[100] = clinical.iloc[0:40:2], clinical.iloc[50]
    clinical.iloc[3, 0] /= 2  # a later biopsy
    clinical["Patient"] = [f"p{row // 2}" if row < 40 else "" for row in range(120)]
    cohort = save(tmp_path, expression, clinical)
    assert len(cohort.features) == 99 and cohort.patient_rows["P100"] == cohort.patient_rows["P050"]
    np.testing.assert_allclose(cohort.features.loc["p0"], expression[:2].mean())
    np.testing.assert_allclose(cohort.features.loc["p1"], expression.iloc[2])
    assert "P003" in cohort.notes[-1]


def test_outcomes_among_the_genes_are_not_genes(tmp_path, tables):
    expression, clinical = tables
    beside = save(tmp_path, expression.join(clinical.rename(columns=str.upper)), clinical)
    for cohort in (beside, read_cohort(tmp_path / "expression.csv", StudyOptions(), Columns())):
        assert list(cohort.features) == list(expression)
        np.testing.assert_allclose(cohort.outcome.time, clinical["time"], rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.assign(status=0), r"clinical\.csv.*no events"),
        (lambda table: table.assign(status=np.arange(120) < 4), "Only 4 of the 120"),
        (lambda table: table.assign(time=table["time"] - 1), "negative"),
        (lambda table: table.rename("other-{}".format), "no row for 120"),
        (lambda table: table.drop(columns="time"), "no column 'time'"),
    ],
)
def test_bad_clinical_tables_are_explained(tmp_path, tables, spoil, cause):
    with pytest.raises(UserError, match=cause):
        run_survival(save(tmp_path, tables[0], spoil(tables[1])), 1, QUICK, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_without_the_extra_the_cox_model_runs_on_a_given_split(tmp_path, tables, monkeypatch):
    monkeypatch.setitem(sys.modules, "sksurv.ensemble", None)
    tables[1].assign(first=[1] * 90 + [0] * 30)["first"].to_csv(tmp_path / "splits.csv")
    run_survival(save(tmp_path, *tables), tmp_path / "splits.csv", QUICK, tmp_path)
    assert set(read(tmp_path, "errors")["model"]) == {"cox"}
    assert list(read(tmp_path, "risk_groups")["sample"]) == list(tables[1].index[90:])
    assert "pip install" in (tmp_path / "report.html").read_text()


def test_simulated_studies_differ_and_carry_signal(tmp_path):
    run_simulation(100, 300, 3, QUICK, tmp_path)
    errors = read(tmp_path, "errors")
    assert errors["error"].nunique() > 4 and errors["error"].mean() < 0.42


def test_the_command_keeps_an_earlier_result(tmp_path, cli):
    (tmp_path / "report.html").write_text("mine")
    assert "--overwrite" in cli("survival", "expression.csv", "-o", tmp_path, fails=True).stderr


def two_columns(clinical, death="days_to_death", follow_up="days_to_last_follow_up"):
    dead, days = clinical["status"] == 1, (clinical["time"] * 300).round() + 2
    table = pd.DataFrame({"status": np.where(dead, "Dead", "Alive"), death: days.where(dead)})
    return table.assign(**{follow_up: days.mask(dead, days // 2)}).map(
        lambda x: "'--" if pd.isna(x) else x
    ), days


@pytest.mark.parametrize(
    "names", [("days_to_death", "days_to_last_follow_up"), ("death_days_to", "last_contact_days_to")]
)
@pytest.mark.parametrize("named", [0, 1])
def test_deaths_and_last_contacts_may_be_in_two_columns(tables, names, named):
    table, days = two_columns(tables[1], *names)
    cohort = read_cohort(tables[0], StudyOptions(table), Columns(names[named]))
    np.testing.assert_array_equal(cohort.outcome.time, days)
    np.testing.assert_array_equal(cohort.outcome.event, tables[1]["status"])


def test_the_latest_contact_counts_and_normal_tissue_does_not(tables):
    table, days = two_columns(tables[1])
    table.insert(0, "days_to_last_known_alive", 1)
    patients = pd.Index([f"TCGA-ZZ-{row:04}" for row in range(120)])
    expression = pd.concat(
        [tables[0].set_axis(patients + "-01A"), -tables[0][:9].set_axis(patients[:9] + "-11A") + 16]
    )
    cohort = read_cohort(expression, StudyOptions(table.set_axis(patients)), Columns("days_to_death"))
    np.testing.assert_array_equal(cohort.outcome.time, days)
    np.testing.assert_array_equal(cohort.features, tables[0])


def test_times_that_would_mislead_are_refused(tables):
    expression, clinical = tables
    table, days = two_columns(clinical, "time", "elsewhere")
    cases = {
        "no time for 100% of the samples without an event": table,
        "mark thousands": clinical.assign(time=[f"{int(day) * 5:,}".replace(",", ".") for day in days]),
        "no two patients can be compared": clinical.assign(time=5, status=1),
    }
    for cause, labels in cases.items():
        with pytest.raises(UserError, match=cause):
            read_cohort(expression, StudyOptions(labels), Columns())


def test_a_sample_without_a_row_is_left_out_with_a_note(tmp_path, tables):
    cohort = save(tmp_path, tables[0], tables[1][1:])
    assert len(cohort.features) == 119 and "P000" in cohort.notes[-1]


def test_repeated_biopsies_do_not_make_noise_significant(tmp_path):
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(8, 1, (40, 500)), 3, axis=0) + rng.normal(0, 0.3, (120, 500))
    clinical = pd.DataFrame(
        {"time": rng.exponential(size=40), "status": rng.random(40) < 0.7, "subject": range(40)}
    )
    table = (
        pd.DataFrame(values)
        .add_prefix("GENE")
        .join(clinical.loc[clinical.index.repeat(3)].reset_index(drop=True))
    )
    run_survival(
        read_cohort(table, StudyOptions(), Columns()), 2, SurvivalSettings(n_trees=0, jobs=1), tmp_path
    )
    genes = read(tmp_path, "genes")
    assert genes["fdr"].min() > 0.05 and (genes["p"] < 0.05).mean() < 0.09
    assert len(read(tmp_path, "risk_groups")) % 3 == 0


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("kirc_data_clinical_patient.txt", ("OS_MONTHS", "OS_STATUS")),
        ("kirc_data_clinical_patient.txt", ("DSS_MONTHS", "DSS_STATUS")),
        ("gdc_clinical.tsv.gz", ("days_to_death", "vital_status")),
        ("TCGA-LUAD.survival.tsv", ("_OS", "_OS_IND")),
    ],
)
def test_real_clinical_tables_agree_with_pandas(shared, name, columns):
    path = shared / "data/pipelines" / name
    table = pd.read_csv(
        path, sep="\t", skiprows=4 * name.startswith("kirc"), na_values=["'--", "Not Reported"]
    )
    table.index = (
        table.filter(["PATIENT_ID", "case_submitter_id", "_PATIENT"]).iloc[:, 0].str.replace(".", "-")
    )
    table = table[~table.index.duplicated()]
    time, event = table[columns[0]], table[columns[1]].dropna().astype(str).str.match("1|Dead")
    if "gdc" in name:
        time = time.where(event.reindex(time.index, fill_value=False), table["days_to_last_follow_up"])
    expected = pd.concat([time, event], axis=1, join="inner").dropna().loc[lambda t: t.iloc[:, 0] >= 0]
    samples = table.index + "-01A" if "LUAD" not in name else table.index
    expression = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (len(table), 30)), samples).add_prefix(
        "GENE"
    )
    cohort = read_cohort(expression, StudyOptions(path), Columns(*columns))
    assert len(expected) > 400
    np.testing.assert_allclose(np.transpose(cohort.outcome), expected.astype(float))
