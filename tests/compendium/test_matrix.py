import h5py
import numpy as np
import pytest
import torch

from dr_models import UserError
from dr_models.compendium.splits import Part
from dr_models.training.folder import RunFolder


def parts_of(run: RunFolder):
    return np.loadtxt(run.path / "split.tsv", str, delimiter="\t", skiprows=1, usecols=3)


def make_holes(values, samples):
    values[:40, :90] = values[200:, 350:] = np.nan


@pytest.mark.parametrize("model", ["ae", "ae_plain", "cica"])
def test_held_out_rows_leave_no_trace_in_the_weights(model, fit, altered):
    first = fit(model)

    def disturb(values, samples):
        values[parts_of(first) != Part.TRAINING.name.lower()] *= 1.5

    ours, theirs = first.load("last"), fit(model, f"data.path={altered(disturb)}", name="other").load("last")
    for key in ("state_dict", "scaler"):
        torch.testing.assert_close(ours[key], theirs[key], rtol=0, atol=0)


@pytest.mark.parametrize("model", ["ae", "avae", "ae_plain"])
def test_stand_ins_are_never_used(model, fit, evaluate, altered):
    paths = [altered(make_holes, f"{value}.h5", stand_in=value) for value in (0, 99)]
    runs = [fit(model, f"data.path={path}", name=path.stem) for path in paths]
    first, second = map(evaluate, runs)
    assert first["test"] == second["test"]
    assert first["validation"]["mse"] == pytest.approx(first["training"]["best_mse"], rel=1e-4)
    assert any(first["left_out_of_r_difference_95"]["test"].values())


def test_streaming_and_compressed_files_change_nothing(fit, altered, tmp_path):
    path = altered(make_holes)
    with h5py.File(path) as source, h5py.File(tmp_path / "packed.h5", "w") as packed:
        for name in source.keys() - {"expression"}:
            source.copy(name, packed)
        packed.create_dataset(
            "expression", data=source["expression"], dtype="f8", chunks=(7, 3), compression="gzip"
        )
    held = fit("ae", f"data.path={path}").load("last")
    streamed = fit("ae", "data.path=packed.h5", "data.stream=true", name="streamed").load("last")
    torch.testing.assert_close(held["state_dict"], streamed["state_dict"], rtol=0, atol=0)


def test_constant_and_never_measured_genes(fit, evaluate, altered):
    def change(values, samples):
        values[:, 0], values[:, 1] = 0.1, np.nan

    run = fit("ae", f"data.path={altered(change)}")
    assert evaluate(run)["left_out_of_r_difference_95"]["test"]["constant_genes"] == ["G00001"]
    assert "G00002" not in run.load("best")["genes"]


def test_bad_files(fit, compendium, tmp_path):
    (tmp_path / "cut.h5").write_bytes(compendium.read_bytes()[:100_000])
    (tmp_path / "inf.h5").write_bytes(compendium.read_bytes())
    with h5py.File(tmp_path / "inf.h5", "r+") as file:
        file["expression"][3, 4] = np.inf
    for name, cause in {
        "cut.h5": "not a whole",
        "inf.h5": "inf for gene G00005",
        "no.h5": "no such file",
    }.items():
        with pytest.raises(UserError, match=cause):
            fit("pca", f"data.path={name}")
    assert not (tmp_path / "checkpoints").exists()


def test_a_gene_at_its_floor_does_not_take_over(fit, evaluate, altered):
    def change(values, samples):
        values[:, 0] = 2.25 + 1e-3 * (np.arange(len(values)) % 3)
        values[np.flatnonzero(parts_of(first) == "test")[0], 0] = 8

    first = fit("pca")
    assert evaluate(fit("pca", f"data.path={altered(change)}", name="floor"))["test"]["mse"] < 3


def test_scattered_holes_give_no_correlation_figure(fit, evaluate, altered):
    def change(values, samples):
        values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan

    figures = evaluate(fit("avae", f"data.path={altered(change)}"))["test"]
    assert figures["r_difference_95"] is figures["generated_r_difference_95"] is None
    assert figures["mse"] < 1


def test_counts_are_refused(fit, altered):
    with pytest.raises(UserError, match="not in log2"):
        fit("pca", f"data.path={altered(lambda values, samples: np.exp2(values, out=values))}")
