import json

import pytest

from dr_models.cli.settings import compose_settings
from dr_models.models import cica
from dr_models.training.run import train


@pytest.mark.parametrize(("size", "n_whitenings"), [(4, 1), (8, 1), (12, 2), (30, 2), (0.99, 3)])
def test_shared_whitenings_never_cut_a_run_short(size, n_whitenings, fit, monkeypatch, tmp_path):
    def n_whitened(name, size):
        run = fit(
            "cica", f"model.n_components={size}", "model.n_runs=1", f"data.cache={name}", name=f"{size}{name}"
        )
        return json.loads((run.path / "result.json").read_bytes())["n_whitened"]

    wanted = n_whitened("whole", size)
    monkeypatch.setattr(cica, "FEW_AXES", 8)
    monkeypatch.setattr(cica, "MANY_AXES", 16)
    n_whitened("tiers", 3)
    assert n_whitened("tiers", size) == wanted
    assert len(list((tmp_path / "tiers").glob("whitening-*"))) == n_whitenings


def test_the_defaults_keep_most_of_one_small_study(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = shared / "data" / "studies" / "GSE55235.h5"
    settings = [f"data.path={study}", "data.validation=0", "data.test=0", "trainer.accelerator=cpu"]
    train(compose_settings("train", "model=cica", "name=small", *settings))
    result = json.loads((tmp_path / "checkpoints" / "small" / "result.json").read_bytes())
    assert not result["standardized"] and result["n_credible"] >= 15 and result["explained_variance"] > 0.75
