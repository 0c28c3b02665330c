import json

import pytest

from dr_models.models import cica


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
