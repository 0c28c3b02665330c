"""A step as one graph. The graphs are run as they are traced, since generating kernels takes minutes."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounter, CompileCounterWithBackend

from dr_models import UserError
from dr_models.models.ranger import Ranger
from dr_models.networks.layers import mlp


@pytest.fixture
def graphs(monkeypatch):
    """Has torch.compile refuse any break in a graph, and counts the graphs."""
    counter, original = CompileCounterWithBackend("aot_eager"), torch.compile

    def strictly(function, mode=None, **options):
        return original(function, fullgraph=True, backend=counter, **options)

    monkeypatch.setattr(torch, "compile", strictly)
    return counter


@pytest.mark.parametrize(("model", "has_holes"), [("ae", True), ("avae", False)])
def test_one_graph_serves_all_steps_and_gives_the_eager_weights(model, has_holes, fit, graphs, altered):
    def make_holes(values, samples):
        # In nearly every row, so that batches differ in their numbers of such rows and of values.
        values[np.arange(len(values)) % 20 > 0, :50] = np.nan

    data = [f"data.path={altered(make_holes)}", "model.batch_size=36"] * has_holes
    eager, compiled = fit(model, *data, name="eager"), fit(model, *data, "model.compile=true")
    assert graphs.frame_count == 1
    torch.testing.assert_close(
        compiled.load("last")["state_dict"], eager.load("last")["state_dict"], rtol=0, atol=1e-5
    )


def test_one_graph_serves_all_of_rangers_updates():
    graphs = CompileCounter()  # no rate is a constant of the graph, or each step would need its own

    def weights_after(prepare):
        torch.manual_seed(0)
        network, inputs = mlp([7, 9, 3]), torch.randn(16, 7)
        optimizer = Ranger(network.parameters(), lr=0.03, weight_decay=0.5, clip=2.0)
        optimizer.update = prepare(optimizer.update)
        for step in range(30):
            optimizer.zero_grad()
            (network(inputs).square().mean() * (100 if step == 25 else 1)).backward()
            optimizer.step()
        return list(network.parameters())

    torch.testing.assert_close(
        weights_after(torch.compile(fullgraph=True, backend=graphs)), weights_after(lambda update: update)
    )
    assert graphs.frame_count == 1


def test_cuda_graphs_refuse_accumulated_gradients(fit):
    with pytest.raises(UserError, match="accumulate_grad_batches"):
        fit("ae", "model.compile=cuda_graphs", "+trainer.accumulate_grad_batches=2")
