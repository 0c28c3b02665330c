from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, compare_groups, prepare_compendium, read_expression
from dr_models.analysis.compare.design import Design
from dr_models.analysis.compare.statistics import run_tests
from dr_models.data.simulate import Simulation

LIMMA = Path(__file__).with_name("limma")


def design_of(labels, covariates=None):
    groups = [] if pd.api.types.is_numeric_dtype(labels) else sorted(labels.unique())
    covariates = pd.DataFrame(index=labels.index) if covariates is None else covariates.astype(float)
    return Design("label", labels, groups, covariates, list(covariates), [])


@pytest.mark.parametrize(
    ("case", "label", "adjust", "patient", "tolerance"),
    [
        ("groups", "group", None, None, 1e-6),
        ("b - a", "group", None, None, 1e-6),
        ("adjusted", "group", "age", None, 1e-6),
        ("continuous", "age", "group", None, 1e-6),
        ("paired", "group", "age", "triple", 1e-6),
        (
            "partly paired",
            "group",
            None,
            "partly",
            0.1,
        ),  # one likelihood has two peaks; limma takes the lower
    ],
)
def test_statistics_are_limmas(case, label, adjust, patient, tolerance):
    samples = pd.read_csv(LIMMA / "samples.tsv", sep="\t")
    expected = pd.read_csv(LIMMA / "expected.tsv", sep="\t").query("case == @case")
    covariates = adjust and pd.get_dummies(samples[[adjust]], drop_first=True)
    patients = samples[patient] if patient else samples.index.to_series()
    tests = run_tests(samples.filter(like="z."), design_of(samples[label], covariates), patients)
    found = tests.pairs.query("contrast == @case") if case == "b - a" else tests.latents
    np.testing.assert_allclose(found[["p", "fdr"]], expected[["p", "fdr"]], rtol=tolerance)
    effects = tests.pairs.query("contrast == 'b - a'") if label == "group" else found
    np.testing.assert_allclose(effects["effect"], expected["effect"], rtol=1e-6, atol=tolerance / 4)


@pytest.mark.parametrize("layout", ["replicates", "paired replicates", "partly paired"])
def test_patients_alone_are_seldom_a_finding(layout):
    rng, n_found = np.random.default_rng(0), 0
    patients = np.repeat(range(12), 4) if "replicates" in layout else np.r_[np.repeat(range(8), 2), 8:20]
    for _ in range(100):
        own = rng.permutation(20)[patients] % 2
        within = (own + np.arange(len(patients))) % 2
        labels = pd.Series(np.array(["a", "b"])[own if layout == "replicates" else within])
        values = rng.normal(size=(len(patients), 30)) + 2 * rng.normal(size=(20, 30))[patients]
        if layout == "paired replicates":  # each patient responds in a way of their own
            values += 2 * rng.normal(size=(20, 2, 30))[patients, within]
        tests = run_tests(pd.DataFrame(values), design_of(labels), pd.Series(patients))
        n_found += tests.latents["fdr"].min() <= 0.05
    assert n_found <= 9  # 5% of 100, and two standard errors


@pytest.fixture
def planted(fit, evaluate, tmp_path):
    """An encoder of the planted programs, and a study whose cases have more of the first."""
    evaluate(run := fit("programs", "model.n_latent=12"))
    Simulation(n_genes=400, n_programs=6).write_phenotype_studies(tmp_path)
    study = read_expression(tmp_path / "strong-a.h5")
    samples = pd.read_csv(tmp_path / "strong-a.samples.tsv", sep="\t")
    return run.path / "encoder", study, samples.assign(age=np.arange(48) + 20, site=samples["label"].str[:2])


def test_the_command_finds_the_planted_program(planted, command, tmp_path):
    encoder, study, samples = planted
    study.T.to_csv("study.tsv", sep="\t", index_label="gene")
    samples.loc[0, "age"] = np.nan
    samples.replace({"case": "<b>=case"}).to_csv("samples.tsv", sep="\t", index=False)
    words = "compare", "study.tsv", "--labels", "samples.tsv", "--adjust", "age", "--encoder", str(encoder)
    command(*words, "--genesets", "programs.gmt", "-o", "out")
    table = pd.read_csv("out/latents.tsv", sep="\t")
    assert {"latent", "effect", "p", "fdr", "name", "top_genes"} <= set(table)
    first = table.iloc[0]
    assert first["name"].startswith("SIMULATED_PROGRAM_1(+): G")
    assert (first["contrast"], first["effect"] > 0, first["fdr"] < 1e-8) == ("<b>=case - control", True, True)
    assert first["top_genes_r"] > 0.8
    page = Path("out/report.html").read_text()
    assert "<b>" not in page
    assert "1 samples without age are left out" in page
    assert "most active in SIM" in page
    with pytest.raises(UserError, match="already exists"):
        command(*words, "-o", "out")


def test_classes_set_the_reference_and_numbers_are_a_variable(planted):
    encoder, study, samples = planted
    usual = compare_groups(study, labels=samples, encoder=encoder)
    turned = compare_groups(study, labels=samples, classes="CASE,control", encoder=encoder)
    np.testing.assert_allclose(turned["effect"], -usual["effect"])
    samples.loc[:1, "label"] = "csae", "n/a"
    assert compare_groups(study, labels=samples, encoder=encoder).equals(
        compare_groups(study[2:], labels=samples[2:], encoder=encoder)
    )
    samples.loc[:1, "label"] = "control", "case"
    dose = (samples["label"] == "case") * 100 + np.arange(48) / 100
    table = compare_groups(study, labels=samples.assign(dose=dose), label="dose", encoder=encoder)
    assert table["contrast"][0] == "per unit of dose"
    assert table["effect"][0] == pytest.approx(usual["effect"][0] / 100, rel=0.01)


def test_a_compendium_is_adjusted_for_its_studies_and_a_bare_file_is_one_study(planted, tmp_path):
    encoder, _, _ = planted
    prepare_compendium(sorted(tmp_path.glob("strong-?.h5")), tmp_path / "both.h5")
    both = compare_groups(tmp_path / "both.h5", encoder=encoder)
    assert both.equals(compare_groups(tmp_path / "both.h5", encoder=encoder, adjust="study"))
    with h5py.File(tmp_path / "strong-a.h5", "r+") as file:
        del file["studies"]
    assert compare_groups(tmp_path / "strong-a.h5", encoder=encoder)["latent"][0] == both["latent"][0]


def test_comparisons_that_cannot_be_made_are_refused(planted, tmp_path):
    encoder, study, samples = planted
    samples = samples.assign(one="x", title=samples["sample"])
    for cause, options in {
        "cannot be told apart from site": {"adjust": "site"},
        "has no column 'sex'": {"adjust": ["age", "sex"]},
        "which is what is compared": {"adjust": "age", "label": "age"},
        "give it another name": {"adjust": "label", "label": "age"},
        "needs two": {"label": "one"},
        "at least 2 samples each": {"label": "title"},
        "come from one patient": {"patient": "site"},
    }.items():
        with pytest.raises(UserError, match=cause):
            compare_groups(study, tmp_path / "out", labels=samples, encoder=encoder, **options)
    assert not (tmp_path / "out").exists()
