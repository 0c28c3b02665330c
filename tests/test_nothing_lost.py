"""`prepare`, `fit`, `predict` and `benchmark` lose nothing that is stored."""

import json
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from dr_models import (
    UserError,
    fit_predictor,
    load_predictor,
    prepare_compendium,
    read_expression,
    run_benchmark,
)
from dr_models.cli.predict import predict
from dr_models.data.compendium import open_compendium

COMMAND = Path(sys.executable).with_name("dr-models")
QUICK = {"labels": ["a", "b"] * 10, "penalty": "ridge", "repeats": 1}


def study(seed, n_genes=300):
    values = np.random.default_rng(0).normal(8, 2, n_genes) + np.random.default_rng(seed).normal(
        0, 0.5, (20, n_genes)
    )
    return pd.DataFrame(values).add_prefix("gene").add_prefix(f"S{seed}-", axis=0)


def test_two_appends_at_once_both_land(tmp_path):
    prepare_compendium({"first": study(1, 5000)}, out := tmp_path / "c.h5")
    for seed in (2, 3, 4):
        study(seed, 5000).to_csv(tmp_path / f"{seed}.csv")
    runs = [
        subprocess.Popen([COMMAND, "prepare", f"{seed}.csv", "-o", out, "--append"], cwd=tmp_path)
        for seed in (2, 3, 4)
    ]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert sorted(open_compendium(out).samples["study"].unique()) == ["2", "3", "4", "first"]


def test_appending_keeps_the_link_the_mode_and_what_users_added(tmp_path):
    notes = pd.DataFrame({f"note {n}": ["x", *[""] * 19] for n in range(50)}, study(1).index)
    prepare_compendium({"first": study(1)}, real := tmp_path / "real.h5", labels=notes)
    with h5py.File(real, "r+") as file:
        file["mine/batch"], file.attrs["owner"] = [1, 2], "the lab"
    real.chmod(0o640)
    (link := tmp_path / "link.h5").symlink_to(real)
    prepare_compendium({"second": study(2).assign(tissue="liver")}, link, append=True)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert open_compendium(real).shape == (40, 300) and set(notes) <= set(open_compendium(real).samples)
    with h5py.File(real) as file:
        assert list(file["mine/batch"]) == [1, 2] and file.attrs["owner"] == "the lab"


@pytest.mark.parametrize("name", ["c.report.html", "benchmark.json", "results.tsv"])
def test_other_peoples_files_are_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    (tmp_path / "benchmark.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match=f"{name} is not"):
        if name.endswith("html"):
            prepare_compendium(study(1), tmp_path / "c.h5")
        else:
            run_benchmark(study(1), out=tmp_path, labels=QUICK["labels"])


@pytest.mark.parametrize("failing", range(4))
def test_an_interrupted_overwrite_leaves_the_earlier_predictor(tmp_path, monkeypatch, failing):
    fit_predictor(study(1), folder := tmp_path / "p", **QUICK)
    before, write, calls = (
        {file: file.read_bytes() for file in folder.rglob("*.*")},
        Path.write_bytes,
        iter(range(9)),
    )

    def interrupted(path, data):
        if next(calls) == failing:
            raise KeyboardInterrupt
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit_predictor(study(2), folder, overwrite=True, **QUICK)
    assert {file: file.read_bytes() for file in folder.rglob("*.*")} == before and list(
        tmp_path.iterdir()
    ) == [folder]


@pytest.mark.parametrize("failing", [0, 1, 4, 7, None])
def test_overwriting_moves_all_files_or_none_and_never_the_folder(tmp_path, monkeypatch, failing):
    fit_predictor(study(1), tmp_path, **QUICK)
    before, replace, calls = load_predictor(tmp_path).mean, Path.replace, iter(range(99))

    def interrupted(source, target):
        if next(calls) == failing:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with (tmp_path / "job.log").open("w") as log, suppress(KeyboardInterrupt):
        fit_predictor(study(2), tmp_path, overwrite=True, **QUICK)
        log.write("done")
    assert np.array_equal(load_predictor(tmp_path).mean, before) == (failing is not None)
    assert (tmp_path / "job.log").read_text() == "done" * (failing is None) and len(
        list(tmp_path.iterdir())
    ) == 7


def test_appended_frames_are_studies_of_their_own(tmp_path):
    for seed in (1, 2):
        prepare_compendium(study(seed), tmp_path / "c.h5", append=seed > 1)
    assert open_compendium(tmp_path / "c.h5").samples["study"].unique().tolist() == ["study1", "study2"]


def test_a_predictors_tables_may_be_edited_and_its_sketch_may_not(tmp_path):
    fit_predictor(study(1), folder := tmp_path / "p", **QUICK)
    (folder / "coefficients.tsv").write_text("sorted in a spreadsheet")
    assert load_predictor(folder).classes == ("a", "b")
    sketch = folder / "training_samples.safetensors"
    sketch.write_bytes(sketch.read_bytes()[:-500] + bytes(500))
    with pytest.raises(UserError, match="checksum"):
        load_predictor(folder)


@pytest.mark.parametrize(
    ("command", "limit"),
    [("prepare a.csv", 20_000), ("prepare a.csv", 30_000), ("simulate --samples 99 --genes 300", 60_000)],
    ids=["scratch", "compendium", "simulated"],
)
def test_a_full_disk_is_explained_and_leaves_nothing(tmp_path, command, limit):
    def fill_up():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    study(1).to_csv(tmp_path / "a.csv")
    words = [COMMAND, *command.split(), "-o", "c.h5"]
    done = subprocess.run(words, cwd=tmp_path, preexec_fn=fill_up, capture_output=True, text=True)
    assert done.returncode == 1 and "Could not write" in done.stderr and "Traceback" not in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["a.csv"]


def test_predictions_are_written_in_the_format_that_their_name_says(tmp_path):
    fit_predictor(study(1), tmp_path / "p", **QUICK)
    study(2).to_csv(new := tmp_path / "new.csv")
    predict(tmp_path / "p", new, tmp_path / "p.parquet")
    assert pd.read_parquet(tmp_path / "p.parquet")["sample"].tolist() == list(read_expression(new).index)
    with pytest.raises(UserError, match="extension"):
        predict(tmp_path / "p", new, tmp_path / "p.xlsx")


def test_an_encoders_name_stays_text_in_the_summary(fit, evaluate, compendium, tmp_path):
    evaluate(run := fit("pca"))
    config = run.path / "encoder/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"name": "<img src=x>![a](b)"}))
    settings = {
        "representations": [],
        "penalties": ["ridge"],
        "n_repeats": 1,
        "n_permutations": 0,
        "n_jobs": 1,
    }
    run_benchmark(
        read_expression(compendium)[:20], config.parent, tmp_path / "out", labels=QUICK["labels"], **settings
    )
    summary = (tmp_path / "out/summary.md").read_text()
    assert "&lt;img" in summary and "<img" not in summary and "![a]" not in summary
