import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from dr_models import UserError, load_encoder, read_expression


@pytest.fixture
def folder(fit, evaluate):
    run = fit("avae")
    evaluate(run)
    return run.path / "encoder"


@pytest.fixture
def study(compendium):
    return read_expression(compendium)


def test_a_row_depends_on_nothing_else(folder, study):
    encoder = load_encoder(folder)
    study.iloc[:5, :60] = np.nan
    latents = encoder.transform(study)
    shuffled = study.sample(frac=1, axis=1, random_state=0).rename(columns=str.lower).assign(other=1.0)
    np.testing.assert_array_equal(encoder.transform(shuffled), latents)
    np.testing.assert_allclose(encoder.transform(study.iloc[[2], 60:]), latents[[2]], atol=1e-10)


def test_works_in_scikit_learn(folder, study):
    encoder = load_encoder(folder)
    latents = encoder.transform(study)
    pipeline = make_pipeline(encoder, LogisticRegression())
    assert cross_val_score(pipeline, study, latents[:, 0] > 0, cv=3).mean() > 0.9
    for twin in (clone(encoder), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_array_equal(twin.transform(study.to_numpy()), latents)
    frame = clone(encoder).set_output(transform="pandas").transform(study)
    assert list(frame.columns) == list(encoder.get_feature_names_out())
    assert np.square(encoder.inverse_transform(latents) - study.to_numpy()).mean() < study.var().mean() * 0.7


def test_generates_profiles(folder, study):
    generated = load_encoder(folder).sample(500, random_state=0)
    assert np.abs(generated.mean() - study.mean()).max() < 0.3
    assert generated.std().mean() > 0.5 * study.std().mean()


def test_refuses_what_it_would_encode_wrongly(folder, study):
    encoder = load_encoder(folder)
    cases = {
        "far from the training range": [2**study, (study - study.mean()) / study.std()],
        "cover 100 of .* G00101.* G00001": [study.iloc[:, :100]],
        "infinite": [study.assign(G00001=-np.inf)],
        "does not fit": [study.to_numpy()[:, 1:]],
        "fewer than 200": [study.mask(np.arange(len(study))[:, None] + 0 * study == 0)],
    }
    for cause, inputs in cases.items():
        for data in inputs:
            with pytest.raises(UserError, match=cause):
                encoder.transform(data)


def test_finds_its_training_samples_under_other_names(folder, study):
    parts = np.loadtxt(folder.parent / "split.tsv", str, delimiter="\t", skiprows=1, usecols=3)
    seen = load_encoder(folder).frozen.seen(study.reset_index(drop=True))
    np.testing.assert_array_equal(seen, parts == "training")


def test_needs_no_training_library_and_is_readable(folder):
    code = f"import sys, dr_models; dr_models.load_encoder({str(folder)!r}); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pytorch_lightning", "hydra"} & set(modules)
    os.umask(umask := os.umask(0))
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o666 & ~umask}


def test_newer_and_damaged_folders(folder):
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="damaged"):
        load_encoder(folder)
    (folder / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="newer format"):
        load_encoder(folder)
    with pytest.raises(UserError, match="not an encoder"):
        load_encoder(folder.parent)


def test_onnx_gives_the_same_latents(fit, evaluate, study):
    runtime = pytest.importorskip("onnxruntime")
    run = fit("ae")
    evaluate(run, onnx=True)
    assert b".py" not in (run.path / "encoder" / "model.onnx").read_bytes()  # no path of this machine
    session = runtime.InferenceSession(run.path / "encoder" / "model.onnx")
    (latents,) = session.run(None, {"expression": study.to_numpy(np.float32)})
    np.testing.assert_allclose(latents, load_encoder(run.path / "encoder").transform(study), atol=1e-4)
