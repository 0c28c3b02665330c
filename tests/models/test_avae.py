import numpy as np
import pytest
import torch

from dr_models import AdversarialVAE
from dr_models.compendium.batches import Batch


@pytest.mark.parametrize(
    ("loss", "reached"),
    [
        ("mse", {"trunk", "mean_head", "spread_head", "decoder"}),
        ("kl", {"trunk", "mean_head", "spread_head"}),
        ("adversarial", {"decoder"}),
        ("discriminator", {"trunk", "discriminator_head"}),
    ],
)
@pytest.mark.parametrize("on_genes", [False, True])
def test_each_loss_reaches_only_its_weights(loss, reached, on_genes):
    torch.manual_seed(0)
    model = AdversarialVAE(n_latent=8, n_axes=32, hidden=[32], on_genes=on_genes)
    network = model.build(model.plan(n_genes=32, rank=32))
    if on_genes:
        reached = reached | ({"output"} if "decoder" in reached else set())
    else:
        network.set_axes(torch.eye(32), torch.ones(32))
    for weight in network.parameters():  # the heads start at zero, which would hide a wrong path
        torch.nn.init.normal_(weight, std=0.1)
    scores = torch.randn(10, 32)
    batch = Batch(scores, lambda out: (out - scores).square().sum(1), slice(None), np.arange(10), 500)
    model.losses(batch)[loss].backward()
    moved = {
        name for name, weight in network.named_parameters() if weight.grad is not None and weight.grad.any()
    }
    assert {name.split(".")[0] for name in moved} == reached


def test_the_score_does_not_reward_dropping_the_kl(fit):
    def score(name, *overrides):
        run = fit("avae", "model.kl_weight=0.01", *overrides, name=name)
        return min(record["validation/score"] for record in run.load("last")["progress"]["history"])

    assert score("with") < score("without", "model.kl_weight=0")
