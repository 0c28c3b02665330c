import json
from types import SimpleNamespace

import pytest
import torch

from dr_models.cli.settings import compose_settings
from dr_models.compendium.budget import MemoryBudget
from dr_models.errors import UserError
from dr_models.models import cica
from dr_models.networks.registry import build_network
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


def test_the_papers_job_fits_a_card_of_16_gb_and_a_far_larger_one_is_refused(strict_cuda):
    def plan(n_components):
        model = cica.ConsensusICAModel(n_components)
        model.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=device))
        with torch.device("meta"):
            network = build_network(model.plan(19_863, 19_863))
        needs = model.memory_needs(network, 139_786, 19_863)
        return MemoryBudget.plan({name: 4 * n for name, n in needs.items()}, device, 1, "auto")

    device = torch.device("cuda", 0)
    with strict_cuda(n_bytes=15 * 10**9):
        assert not plan(3300).may_hold(4 * 139_786 * 19_863) and not plan(0.9).may_hold(4 * 139_786 * 19_863)
        with pytest.raises(UserError, match="Most goes to the ICA"):
            plan(9000)
