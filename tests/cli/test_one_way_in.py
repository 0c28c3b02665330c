"""Every command that reads a study sees the same values, classes and patients."""

import numpy as np
import pandas as pd
import pytest
import typer

from dr_models import load_study, read_expression
from dr_models.analysis.explore import run as explore
from dr_models.analysis.predict import fit as fitting
from dr_models.analysis.predict.predictor import Predictor
from dr_models.analysis.survival import cohort
from dr_models.benchmark import run as benchmark
from dr_models.cli.main import build_app
from dr_models.data import hgnc
from dr_models.data.compendium import open_compendium
from dr_models.data.options import StudyOptions
from dr_models.data.patients import group_samples
from dr_models.encoder.frozen import FrozenEncoder

FLAGS = ["--label", "disease", "--classes", "tumour,normal", "--merge", "tumor=tumour"]


def run(*words):
    assert typer.main.get_command(build_app()).main(list(map(str, words)), standalone_mode=False) is None


def spy(monkeypatch, owner, name):
    """The arguments of every call, in a list that grows."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or original(*args, **kwargs))
    return calls


def test_every_command_sees_the_same_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    genes = pd.read_parquet(hgnc._TABLE).query("ensembl != ''").iloc[::100]
    reads = rng.poisson(rng.lognormal(4, 2, len(genes)) * rng.lognormal(0, 0.5, (44, len(genes))))
    table = pd.DataFrame(reads, [f"S{row}" for row in range(44)], genes["ensembl"].tolist()).assign(
        total_reads=reads.sum(axis=1),
        disease=np.repeat(["tumour", "Tumor", "normal", "other"], [10, 10, 20, 4]),
        Subject=[f"{'pP'[row % 2]}{row // 2}" for row in range(44)],
        time=np.arange(44) // 2 + 1,
        status=1,
    )
    table.to_csv("study.csv", index_label="sample")
    expected, patients = np.log2(reads / reads.sum(axis=1, keepdims=True) * 1e6 + 1)[:40], np.arange(40) // 2
    values, groups = {}, {}

    study = load_study("study.csv", label="disease", classes=["tumour", "normal"], merge={"tumor": "tumour"})
    values["load_study"], groups["load_study"] = study.expression, study.patients

    run("prepare", "study.csv", *FLAGS, "-o", "compendium.h5")
    samples = open_compendium(tmp_path / "compendium.h5").samples
    values["prepare"] = read_expression("compendium.h5")
    groups["train"] = group_samples(samples.set_index("sample"), np.arange(40))
    run(
        "train",
        "model=pca",
        "model.n_latent=3",
        "data.path=compendium.h5",
        "name=pca",
        "trainer.accelerator=cpu",
    )
    run("evaluate", "run=checkpoints/pca")
    parts = pd.read_csv("checkpoints/pca/split.tsv", sep="\t").iloc[:, 3]
    assert parts.groupby(patients).nunique().max() == 1

    encoded = spy(monkeypatch, FrozenEncoder, "encode")
    run("encode", "checkpoints/pca/encoder", "study.csv", *FLAGS, "-o", "latents.tsv")
    values["encode"] = encoded.pop()[1]
    run("interpret", "checkpoints/pca/encoder", "--data", "study.csv", *FLAGS, "-o", "interpretation")
    values["interpret"] = encoded[0][1]

    fitted, scored = spy(monkeypatch, fitting, "fit_labelled"), spy(monkeypatch, benchmark, "plan")
    run("fit", "study.csv", *FLAGS, "--repeats", 1, "--penalty", "ridge", "-o", "predictor")
    quick = ["representations=[gene]", "penalties=[ridge]", "n_repeats=1", "n_permutations=0", "n_jobs=1"]
    run(
        "benchmark",
        "expression=study.csv",
        "label=disease",
        "classes=[tumour,normal]",
        "merge={tumor:tumour}",
        *quick,
    )
    for name, labelled in {"fit": fitted[0][0], "benchmark": scored[0][0][0]}.items():
        values[name], groups[name] = labelled.expression, labelled.patients
        assert labelled.y.tolist() == [1] * 20 + [0] * 20

    predicted = spy(monkeypatch, Predictor, "tabulate")
    run("predict", "predictor", "study.csv", *FLAGS, "-o", "predictions.tsv")
    values["predict"] = predicted[0][1]

    averaged = spy(monkeypatch, cohort, "_by_patient")
    run("survival", "study.csv", *FLAGS, "--splits", 1, "--trees", 0, "--genes", 5, "-o", "survival")
    values["survival"], groups["survival"] = averaged[0][0], averaged[0][2]

    prepared, designed = spy(monkeypatch, explore, "prepare"), spy(monkeypatch, explore.Design, "of")
    run("explore", "study.csv", *FLAGS, "--permutations", 9, "-o", "exploration")
    values["explore"], groups["explore"] = prepared[0][0], designed[0][2]

    for name, frame in values.items():
        assert list(frame.index) == list(table.index[:40]) and frame.shape[1] == len(genes), name
        np.testing.assert_allclose(frame[genes["symbol"]], expected, rtol=1e-6, err_msg=name)
    for name, found in groups.items():
        np.testing.assert_array_equal(pd.factorize(found)[0], patients, name)


@pytest.mark.parametrize("name", ["prepare", "encode", "interpret", "fit", "predict", "survival", "explore"])
def test_every_command_has_every_option(name):
    flags = {flag for each in typer.main.get_command(build_app()).commands[name].params for flag in each.opts}
    assert {f"--{option.replace('_', '-')}" for option in vars(StudyOptions())} <= flags
