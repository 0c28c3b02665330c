"""The built-in encoder."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dr_models import UserError, compare_groups, fit_predictor, load_encoder, load_predictor, load_study
from dr_models.analysis.interpret.names import name_latents

INTERFERON = ["IFI44L", "IFIT1", "RSAD2", "MX1", "ISG15", "IFI6", "IFI44", "IFIT3", "OAS3", "OAS2"]


@pytest.fixture(scope="module")
def human():
    return load_encoder("human-v1")


@pytest.fixture(scope="module")
def study(human):
    """Simulated: the reference with noise, and in the cases more of ten interferon genes."""
    values = human.frozen.reference + np.random.default_rng(0).normal(0, 0.3, (24, human.n_features_in_))
    frame = pd.DataFrame(values, [f"s{row}" for row in range(24)], human.feature_names_in_)
    frame.loc["s12":, INTERFERON] += 3
    return frame, pd.Series(["control"] * 12 + ["case"] * 12, frame.index, name="label")


def test_it_is_small_has_the_sex_chromosomes_and_credits_its_studies(human):
    folder = human.frozen.folder
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 15e6
    assert {"RPS4Y1", "KDM5D", "KDM6A"} <= set(human.feature_names_in_)
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert [name for name in human.frozen.config["studies"] if f"| {name} |" not in card] == []
    assert any(name.startswith("Y chromosome: RPS4Y1(+)") for name in name_latents(human.frozen).values())


def test_any_increasing_scale_gives_the_same_latents_also_for_one_sample(human, study):
    frame = study[0]
    for other in (2**frame, frame * np.log10(2), frame.rank(axis=1), frame.sub(frame.mean(axis=1), axis=0)):
        np.testing.assert_allclose(human.transform(other[:1]), human.transform(frame)[:1], atol=1e-3)
    with pytest.raises(UserError, match="Ratios"):
        human.transform(frame - frame.mean())


def test_a_file_needs_no_stated_scale(human, study, command):
    frame = study[0][:3]
    for name, other in {
        "roots": 2 ** (frame / 2.5),
        "ranks": frame.rank(axis=1),
        "ln": frame * np.log(2),
    }.items():
        other.T.to_csv(f"{name}.tsv", sep="\t", index_label="gene")
        command("encode", "human-v1", f"{name}.tsv", "-o", f"{name}.csv")
        np.testing.assert_allclose(pd.read_csv(f"{name}.csv", index_col=0), human.transform(frame), atol=1e-2)


def test_it_is_taken_by_name_wherever_an_encoder_is(study, command, tmp_path):
    frame, labels = study
    frame.T.to_csv("study.tsv", sep="\t", index_label="gene")
    labels.to_csv("study.samples.tsv", sep="\t", index_label="sample")
    command("compare", "study.tsv", "-o", "comparison")
    first = pd.read_csv("comparison/latents.tsv", sep="\t").iloc[0]
    assert first["name"].startswith("Type I interferon response: IFI44L(+)")
    assert (first["effect"] > 0, first["fdr"] < 1e-6) == (True, True)
    command("encode", "human-v1", "study.tsv", "-o", "latent.tsv")
    command("interpret", "human-v1", "-o", "interpretation")
    command("explore", "study.tsv", "--encoder", "human-v1", "--permutations", "9", "-o", "exploration")
    few = "n_repeats=1", "n_permutations=0", "n_jobs=1", "representations=[gene]", "penalties=[ridge]"
    command(
        "benchmark", "expression=study.tsv", "labels=study.samples.tsv", "encoders=[human-v1]", *few, "out=b"
    )
    assert "human-v1" in set(pd.read_csv("b/results.tsv", sep="\t")["representation"])
    fit_predictor(frame, "predictor", labels=labels, encoder="human-v1", repeats=1)
    assert load_predictor("predictor").predict(frame)["predicted"].tolist() == labels.tolist()


def test_no_command_imports_torch_for_a_linear_encoder(study, tmp_path):
    frame, labels = study
    frame[9:15].T.to_csv(tmp_path / "study.tsv", sep="\t", index_label="gene")
    labels.to_csv(tmp_path / "study.samples.tsv", sep="\t", index_label="sample")
    program = """
import sys, typer
from dr_models.cli.main import build_app
for words in sys.argv[1:]:
    typer.main.get_command(build_app()).main(words.split(), standalone_mode=False)
    assert "torch" not in sys.modules, words
"""
    commands = [
        "encode human-v1 study.tsv -o latent.tsv",
        "compare study.tsv -o comparison",
        "interpret human-v1 -o interpretation",
        "explore study.tsv --encoder human-v1 --permutations 9 -o exploration",
    ]
    subprocess.run([sys.executable, "-c", program, *commands], cwd=tmp_path, check=True)


def test_rheumatoid_arthritis_has_more_plasma_cells_and_t_cells(shared):
    formats = shared / "data" / "formats"
    table = compare_groups(
        formats / "GSE55235_series_matrix.txt.gz",
        probes=formats / "GPL96.txt.gz",
        label="disease state",
        merge={"synovial tissue isolated from osteoarthritic joint": "osteoarthritis"},
    )
    leading = table.query("contrast == 'rheumatoid arthritis - healthy control'")["name"][:3]
    assert leading.str.contains("plasma cells").any()
    assert leading.str.contains("T cells").any()


def test_it_reads_an_hg_u95_study(human, shared):
    """Trained on, but T-lineage leukaemias must still lie low on the program of B against T lineage."""
    leukaemia = load_study(shared / "data" / "studies" / "Chiaretti2004.h5").expression
    latents = pd.DataFrame(human.transform(leukaemia), leukaemia.index, human.get_feature_names_out())
    (lineage,) = (latent for latent, label in human.frozen.labels.items() if label == "B against T lineage")
    assert latents[lineage].corr(leukaemia["CD3D"]) < -0.8
