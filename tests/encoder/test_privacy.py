"""Encoders and predictors are made to be shared."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from dr_models import fit_predictor, load_encoder, load_predictor, read_expression
from dr_models.analysis.interpret.run import interpret_encoder, write_interpretation
from dr_models.data.fingerprints import fingerprint
from dr_models.encoder.activity import Activity
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.sketch import Sketch

GENES = [f"gene{number}" for number in range(1000)]
STORED = Path(__file__).parents[1] / "stored" / "1"


def content(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_no_export_holds_a_private_id_and_overlap_is_still_found(fit, evaluate, altered, tmp_path):
    def rename(values, samples):
        samples["sample"] = [f"GSM{row}_Jane" if row % 2 else f"Jane-{row}" for row in range(len(samples))]

    study = read_expression(path := altered(rename))
    evaluate(run := fit("ae", f"data.path={path}"))
    shared = shutil.copytree(run.path / "encoder", tmp_path / "shared")
    fit_predictor(
        study[:40], tmp_path / "p", labels=["a", "b"] * 20, encoder=shared, repeats=1, penalty="ridge"
    )
    assert b"Jane" not in content(shared) + content(tmp_path / "p") and b"GSM" in content(shared)

    renamed = (study + 0.3).round(2).reset_index(drop=True)
    is_training = pd.read_csv(run.path / "split.tsv", sep="\t").iloc[:, 3] == "training"
    np.testing.assert_array_equal(load_encoder(shared).frozen.seen(renamed), is_training)
    seen = load_predictor(tmp_path / "p").predict(renamed)["seen_by_predictor"]
    np.testing.assert_array_equal(seen, np.arange(len(study)) < 40)

    at_home, away = (interpret_encoder(load_encoder(f).frozen) for f in (run.path / "encoder", shared))
    assert set(at_home.samples["sample"].str[:3]) == {"GSM", "Jan"} and set(
        away.samples["sample"].str[:3]
    ) == {"GSM"}
    write_interpretation(away, "shared", "its samples", 0.05, tmp_path / "report")
    latents = load_encoder(shared).transform(study)
    assert np.abs(latents[:, None] - Activity.read(shared).references).max(axis=2).min() > 0.01


def test_a_predictor_does_not_pass_on_what_an_old_encoder_held(tmp_path):
    study, old = read_expression(STORED / "compendium.h5"), STORED / "checkpoints/ae/encoder"
    fit_predictor(study, tmp_path / "p", labels=["a", "b"] * 30, encoder=old, repeats=1, penalty="ridge")
    assert any(name.encode() in content(old) for name in study.index)
    assert not any(name.encode() in content(tmp_path / "p") for name in study.index)
    assert "fingerprints" not in load_file(tmp_path / "p/encoder/training_samples.safetensors")
    assert load_predictor(tmp_path / "p").predict(study)["seen_by_encoder"].sum() == 40


def test_a_tiny_study_cannot_be_had_by_subtraction():
    studies = np.repeat(["a", "b", "lone"], [20, 30, 1])
    shown = Activity.measure(
        [np.random.default_rng(0).normal(size=(51, 3))], np.arange(51), studies
    ).anonymous()
    assert shown.studies == [("", 0), ("b", 30), ("", 0)] and np.isnan(shown.study_values).sum() == 2 * 2 * 3


def sketched(values):
    return Sketch.of(TrainingSamples(["private"] * len(values), fingerprint(values, GENES)))


@pytest.mark.parametrize("level", [0, 6.3, 7])
def test_a_sketch_looks_the_same_whether_a_gene_is_silent_low_or_high(level):
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 12, 1000) + rng.normal(0, 0.5, (4000, 1000))
    values[:, :500] = level + (level > 0) * rng.normal(0, 0.3, (4000, 500))
    remainders = sketched(values.clip(0)).remainders
    shares = np.array([(remainders == number).mean(axis=1) for number in range(8)])
    assert np.abs(shares[:, shares.sum(axis=0) > 0] - 1 / 8).max() < 0.025


@pytest.mark.parametrize("noise", [0.03, 0.5])
def test_reprocessed_copies_are_found_and_other_samples_are_not(noise):
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, 1000) + rng.normal(0, noise, (300, 1000))
    copies = np.log2(3 * 2**values + 1).round(2)
    copies[:, rng.random(1000) < 0.3] = np.nan
    found = sketched(values[:200]).contain(["other"] * 300, fingerprint(copies, GENES))
    assert found.tolist() == [True] * 200 + [False] * 100


def test_whole_numbers_are_found_only_as_they_are():
    rng = np.random.default_rng(0)
    values = (rng.normal(8, 2, 1000) + rng.normal(0, 0.3, (100, 1000))).round()
    assert (
        sketched(values[:50]).contain("x" * 100, fingerprint(values, GENES)).tolist()
        == [True] * 50 + [False] * 50
    )
