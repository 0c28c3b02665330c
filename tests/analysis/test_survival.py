import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError
from dr_models.analysis.inputs import Source
from dr_models.analysis.survival.outcome import Outcome, read_events
from dr_models.analysis.survival.run import Columns, read_cohort, run_simulation, run_survival
from dr_models.analysis.survival.simulation import simulate_study
from dr_models.analysis.survival.splits import draw_splits
from dr_models.analysis.survival.validation import SHUFFLED, Settings, validate_split

QUICK = Settings(n_genes=12, n_trees=10, jobs=1)


@pytest.fixture
def tables():
    x, outcome = simulate_study(120, 600, np.random.default_rng(0))
    samples = pd.Index([f"P{row:03}" for row in range(len(x))], name="sample")
    clinical = pd.DataFrame({"time": outcome.time, "status": outcome.event.astype(int)}, samples)
    return pd.DataFrame(x + 8, samples).add_prefix("GENE"), clinical


def save(folder, expression, clinical):
    expression.to_csv(folder / "expression.csv")
    clinical.to_csv(folder / "clinical.csv")
    return Source(folder / "expression.csv", folder / "clinical.csv")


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
    run_survival(save(tmp_path, expression, clinical[::-1]), Columns(), 5, QUICK, tmp_path)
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
    first, second = (validate_split(x, each, training, 1, Settings(n_trees=0)) for each in (outcome, other))
    assert first.chosen.equals(second.chosen) and first.risks.equals(second.risks)
    assert first.errors["n_genes"].equals(second.errors["n_genes"])
    assert not first.errors["error"].equals(second.errors["error"])


def test_a_patient_and_a_copied_sample_stay_on_one_side(tmp_path, tables):
    expression, clinical = tables
    expression.iloc[100] = expression.iloc[1]
    clinical["Patient"] = [f"p{row // 2}" if row < 40 else "" for row in range(120)]
    cohort = read_cohort(save(tmp_path, expression, clinical), Columns())
    assert len(set(cohort.patients)) == 99
    for training in draw_splits(cohort.outcome.event, cohort.patients, 10, 0):
        assert (training[0:40:2] == training[1:40:2]).all() and training[100] == training[0]


def test_outcomes_among_the_genes_are_not_genes(tmp_path, tables):
    expression, clinical = tables
    source = save(tmp_path, expression.join(clinical.rename(columns=str.upper)), clinical)
    for each in (source, replace(source, table=None)):
        cohort = read_cohort(each, Columns())
        assert list(cohort.features) == list(expression)
        np.testing.assert_allclose(cohort.outcome.time, clinical["time"], rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.assign(status=0), r"clinical\.csv.*no events"),
        (lambda table: table.assign(status=np.arange(120) < 4), "Only 4 of the 120"),
        (lambda table: table.assign(time=table["time"] - 1), "negative"),
        (lambda table: table.rename("other-{}".format), "no row for 120"),
        (lambda table: table.drop(columns="time"), "column named 'time'"),
    ],
)
def test_bad_clinical_tables_are_explained(tmp_path, tables, spoil, cause):
    with pytest.raises(UserError, match=cause):
        run_survival(save(tmp_path, tables[0], spoil(tables[1])), Columns(), 1, QUICK, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_without_the_extra_the_cox_model_runs_on_a_given_split(tmp_path, tables, monkeypatch):
    monkeypatch.setitem(sys.modules, "sksurv.ensemble", None)
    tables[1].assign(first=[1] * 90 + [0] * 30)["first"].to_csv(tmp_path / "splits.csv")
    run_survival(save(tmp_path, *tables), Columns(), tmp_path / "splits.csv", QUICK, tmp_path)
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
