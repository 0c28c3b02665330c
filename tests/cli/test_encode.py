import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch

from dr_models import UserError, read_expression
from dr_models.cli.encode import encode
from dr_models.data import readers
from dr_models.data.fingerprints import fingerprint
from dr_models.encoder.folder import write_encoder
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.value_range import ValueRange
from dr_models.networks.registry import restore_network
from dr_models.numerics.scaler import Scaler

GENES = [f"gene{number}" for number in range(200)]
RNG = np.random.default_rng(0)
MEANS, AXES = RNG.uniform(4, 12, 200).astype(np.float32), RNG.normal(size=(3, 200)).astype(np.float32)
STUDY = pd.DataFrame(MEANS + RNG.normal(0, 0.5, (5, 200)), ["01005", "a,b", 'c"', "d", "e"], GENES)
EXPECTED = (STUDY.to_numpy() - MEANS) @ AXES.T


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Projects the centred genes on AXES, and was trained on each gene's probe `a`."""
    folder = tmp_path_factory.mktemp("encode") / "encoder"
    architecture = {"name": "orthogonal", "n_genes": 200, "n_latent": 3}
    config = {
        "name": "tiny",
        "model": "pca",
        "architecture": architecture,
        "genes": GENES,
        "probes": {gene: f"{gene}_a_at" for gene in GENES},
        "value_range": asdict(ValueRange.measure([STUDY.to_numpy()], MEANS)),
    }
    network = restore_network(architecture, {"axes": torch.from_numpy(AXES)})
    scaler = Scaler(torch.from_numpy(MEANS), torch.ones(200), torch.zeros(2, 200), torch.ones(200))
    trained_on = TrainingSamples(list(STUDY.index), fingerprint(STUDY.to_numpy(), GENES))
    write_encoder(folder, config, network, scaler, trained_on, {})
    return folder


def saved(tmp_path, frame):
    frame.to_csv(tmp_path / "study.csv")
    return tmp_path / "study.csv"


@pytest.mark.parametrize("name", ["z.tsv", "z.csv.gz", "z.parquet", "z.h5ad"])
def test_every_output_holds_all_blocks(encoder, tmp_path, monkeypatch, name):
    monkeypatch.setattr(readers, "BLOCK_VALUES", 400)
    encode(encoder, saved(tmp_path, STUDY.assign(group=list("xxyyy"))), tmp_path / name)
    if name.endswith("h5ad"):
        data = pytest.importorskip("anndata").read_h5ad(tmp_path / name)
        found = pd.DataFrame(data.obsm["X_latent"], data.obs_names)
        assert data.obs["group"].tolist() == list("xxyyy")
        assert list(data.var_names) == ["PC1", "PC2", "PC3"]
        assert data.var["name"].str.count(r"\([+-]\)").tolist() == [3, 3, 3]
        assert data.obs_vector("PC2").tolist() == found[1].tolist()
    else:
        found = read_expression(tmp_path / name, orientation="samples-in-rows")
        assert list(found.columns) == ["PC1", "PC2", "PC3"]
    assert list(found.index) == list(STUDY.index)
    np.testing.assert_allclose(found, EXPECTED, atol=1e-4)


def test_order_spelling_scale_and_a_brighter_probe_change_no_latent(encoder, tmp_path):
    (probes := tmp_path / "map.tsv").write_text("".join(f"{g}_{p}_at\t{g}\n" for g in GENES for p in "ab"))
    on_probes = pd.concat([STUDY.add_suffix("_a_at"), STUDY.add_suffix("_b_at") + 1], axis=1)
    shuffled = STUDY.sample(frac=1, axis=1, random_state=0).rename(columns=str.upper)
    for frame, table in [(shuffled.T, None), (2**STUDY - 1, None), (on_probes.T, probes)]:
        encode(encoder, saved(tmp_path, frame), tmp_path / "z.parquet", probes=table, overwrite=True)
        np.testing.assert_allclose(pd.read_parquet(tmp_path / "z.parquet"), EXPECTED, atol=1e-4)


def test_a_failure_in_a_late_block_leaves_the_earlier_output(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_VALUES", 400)
    (output := tmp_path / "z.tsv").write_text("earlier")
    study = saved(tmp_path, pd.concat([STUDY[:4], STUDY[4:].iloc[:, :9]]))
    with pytest.raises(UserError, match="--overwrite"):
        encode(encoder, study, output)
    with pytest.raises(UserError, match=r"study\.csv"):
        encode(encoder, study, output, overwrite=True)
    assert output.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("name", "message"), [("study.csv", "is an input"), ("z.npy", "extension")])
def test_bad_outputs(encoder, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        encode(encoder, saved(tmp_path, STUDY), tmp_path / name, overwrite=True)


def test_the_command_imports_nothing_slow(encoder, tmp_path):
    arguments = ["encode", encoder, saved(tmp_path, STUDY), "-o", tmp_path / "z.tsv"]
    command = [sys.executable, "-X", "importtime", "-m", "dr_models.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"torch", "sklearn", "scipy", "numba", "matplotlib", "hydra", "pytorch_lightning"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x - x.mean(), "ratios or centred"),
        (lambda x: x.sub(x.median(axis=1), axis=0), "ratios or centred"),
        (lambda x: x * np.log(2), "--scale ln"),
        (lambda x: x[:1] * np.log10(2), "--scale ln, log10"),
    ],
)
def test_values_that_are_no_log2_intensities_are_refused(encoder, tmp_path, change, cause):
    with pytest.raises(UserError, match=cause):
        encode(encoder, saved(tmp_path, change(STUDY)), tmp_path / "z.parquet")


def test_a_stated_scale_is_believed(encoder, tmp_path):
    study = saved(tmp_path, STUDY * np.log(2))
    encode(encoder, study, tmp_path / "z.parquet", scale="ln")
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "z.parquet"), EXPECTED, atol=1e-4)
    encode(encoder, study, tmp_path / "as-given.parquet", scale="log2")
