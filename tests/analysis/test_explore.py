import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dr_models import UserError, permanova
from dr_models.analysis.explore.components import find_components
from dr_models.analysis.explore.preprocess import impute, prepare
from dr_models.analysis.explore.run import ExploreSettings, run_explore
from dr_models.analysis.explore.statistics import Design, anova_by_component
from dr_models.data.options import StudyOptions

QUICK = ExploreSettings(n_permutations=199)


@pytest.fixture
def reference(shared):
    return shared / "reference" / "metabolomics"


@pytest.fixture
def table():
    groups = np.repeat(["a", "b", "c"], 8)
    values = np.random.default_rng(0).lognormal(8 + (groups == "c")[:, None], 1, (24, 40))
    frame = pd.DataFrame(values, pd.Index([f"S{row}" for row in range(24)], name="Sample")).add_prefix("M")
    return frame.assign(Group=groups)


def explore(folder, table):
    table.to_csv(folder / "table.csv")
    run_explore(folder / "table.csv", StudyOptions(label="group"), QUICK, folder)
    return read(folder, "permanova"), (folder / "report.html").read_text()


def read(folder, name):
    return pd.read_csv(folder / f"{name}.tsv", sep="\t", index_col=0)


def test_the_lessons_preprocessing_gives_its_printed_numbers(reference):
    table = pd.read_csv(reference / "06_pca_eg_metabolomics.csv", index_col=0).drop(columns="Metabolite550")
    groups = table.pop("Group")
    logged = np.log10(table.fillna({"Metabolite128": 16116463, "Metabolite167": 42754.77}) + 1)
    assert permanova(logged / logged.to_numpy().std(), groups).f == pytest.approx(5.122275, abs=1e-6)
    components = find_components(prepare(logged, log=False).scaled)
    assert components.n_kept == 35
    anova = anova_by_component(components.scores.iloc[:, :35], Design(groups, np.zeros(len(groups))))
    np.testing.assert_allclose(anova["fdr"], pd.read_csv(reference / "lesson_posthoc.csv")["p_bh"], rtol=1e-4)


def test_defaults_give_the_corrected_analysis(reference, tmp_path):
    run_explore(
        reference / "06_pca_eg_metabolomics.csv", StudyOptions(label="Group"), ExploreSettings(), tmp_path
    )
    expected = json.loads((reference / "summary.json").read_text())["corrected"]
    tests = [expected[name] for name in ("permanova_features", "permanova_pcs", "dispersion_centroid")]
    overall = read(tmp_path, "permanova")
    np.testing.assert_allclose(overall["f"], [test["F"] for test in tests], rtol=1e-7)
    assert overall.loc["dispersion", "p"] == pytest.approx(tests[2]["p_9999"], abs=0.003)
    pairs = [pair["F"] for pair in expected["pairwise_permanova"]]
    np.testing.assert_allclose(read(tmp_path, "pairwise")["f"], pairs, rtol=1e-7)
    for ours, columns, theirs, their_columns in [
        ("variance", "eigenvalue", "eigenvalues", "eigenvalue"),
        ("scores", ["PC1", "PC35"], "scores", ["PC1", "PC35"]),
        ("loadings", ["PC5", "contribution"], "loadings", ["PC5", "contrib_pc12"]),
        ("anova", "fdr", "posthoc", "p_bh"),
    ]:
        wanted = pd.read_csv(reference / f"corrected_{theirs}.csv")[their_columns]
        np.testing.assert_allclose(read(tmp_path, ours)[columns], wanted, rtol=1e-6, atol=1e-6)


def test_imputation_takes_the_nearest_samples_that_have_a_value():
    frame = pd.DataFrame({"a": np.arange(9.0), "b": [np.nan, np.nan, 1, 2, 3, 4, 5, 100, 100]})
    assert impute(frame)["b"].tolist() == [3, 3, 1, 2, 3, 4, 5, 100, 100]


def test_values_that_are_logs_already_are_not_logged_again(table):
    raw = table.drop(columns="Group")
    np.testing.assert_allclose(prepare(np.log2(raw + 1) - 12).scaled, prepare(raw).scaled, atol=1e-9)


def test_constant_features_and_numbered_groups_change_nothing(tmp_path, table):
    clean, _ = explore(tmp_path, table)
    numbered = table.assign(flat=7.0, absent=np.nan, Group=pd.factorize(table["Group"])[0])
    result, page = explore(tmp_path, numbered)
    pd.testing.assert_frame_equal(result, clean)
    assert clean.loc["all features", "p"] == 0.005 and "constant: 1 (flat)" in page


def test_lone_samples_and_negative_values_are_handled(tmp_path, table):
    table.iloc[0, -1], table.iloc[1, -1], table.iloc[2, 0] = "<b>$lone^$", "", -500
    table.iloc[3, 1] = np.inf
    result, page = explore(tmp_path, table)
    assert "40 features" in page
    assert result["df_within"].tolist() == [19] * 3 and result["f"].notna().all()
    assert "group of one: S0" in page and "no group: S1" in page and "Negative values" in page
    assert len(read(tmp_path, "scores")) == 24


def test_two_pairs_have_no_dispersion_test(tmp_path, table):
    result, _ = explore(tmp_path, table.iloc[6:10])
    assert result["p"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.assign(Group="a"), "two groups"),
        (lambda table: table.rename(columns={"Group": "Diet"}), "no column 'group'.*Diet"),
    ],
)
def test_bad_groups_are_explained(tmp_path, table, spoil, cause):
    with pytest.raises(UserError, match=cause):
        explore(tmp_path, spoil(table))


def test_a_class_in_two_letter_cases_is_one_group(tmp_path, table):
    clean, _ = explore(tmp_path, table)
    pd.testing.assert_frame_equal(
        explore(tmp_path, table.assign(Group=["a", "A"] * 4 + [*"b" * 8, *"c" * 8]))[0], clean
    )


def test_a_patients_samples_count_once(tmp_path):
    rng = np.random.default_rng(1)
    values = np.repeat(rng.normal(8, 1, (12, 40)), 4, axis=0) + rng.normal(0, 0.3, (48, 40))
    table = pd.DataFrame(values).add_prefix("M").add_prefix("S", axis=0).assign(Group=["a"] * 24 + ["b"] * 24)
    assert explore(tmp_path, table)[0]["p"].iloc[0] < 0.01
    result, page = explore(tmp_path, table.assign(donor=np.arange(48) // 4))
    assert result["p"].iloc[0] > 0.05 and result["df_within"].iloc[0] == 10 and "12 patients" in page


def test_paired_samples_are_compared_within_patients(tmp_path):
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(12, 2, (10, 40)), 2, axis=0) + rng.normal(0, 0.3, (20, 40))
    values[1::2] += 0.3
    table = (
        pd.DataFrame(values).add_prefix("M").add_prefix("S", axis=0).assign(Group=["before", "after"] * 10)
    )
    assert explore(tmp_path, table)[0]["p"].iloc[0] > 0.5
    assert explore(tmp_path, table.assign(subject=np.arange(20) // 2))[0]["p"].iloc[0] < 0.03
    scores = read(tmp_path, "scores")["PC1"]
    assert read(tmp_path, "anova")["p"]["PC1"] == pytest.approx(
        stats.ttest_rel(scores[::2], scores[1::2]).pvalue
    )


def test_library_size_is_no_component(tmp_path):
    rng = np.random.default_rng(0)
    depth = rng.permutation(np.geomspace(1, 20, 24))
    means = depth[:, None] * rng.lognormal(4, 2, 400) * rng.lognormal(0, 0.3, (24, 400))
    explore(tmp_path, pd.DataFrame(rng.poisson(means)).add_prefix("gene").assign(Group=["a", "b"] * 12))
    assert read(tmp_path, "variance")["cumulative_percent"].iloc[0] < 15
