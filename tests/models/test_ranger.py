import pytest
import torch
from pytorch_optimizer import Ranger as LibraryRanger

from dr_models.models.ranger import Ranger
from dr_models.networks.layers import mlp


@pytest.mark.parametrize("weight_decay", [0.0, 0.5])
def test_follows_the_library_implementation(weight_decay):
    def weights_after(make_optimizer):
        torch.manual_seed(0)
        network, inputs = mlp([7, 9, 3]).double(), torch.randn(16, 7).double()
        optimizer = make_optimizer(network.parameters(), lr=0.03, weight_decay=weight_decay)
        for step in range(40):
            optimizer.param_groups[0]["lr"] = 0.03 * (step >= 5)  # the library moves in the first steps
            optimizer.zero_grad()
            (network(inputs) - inputs[:, :3]).square().mean().backward()
            optimizer.step()
        return list(network.parameters())

    theirs = weights_after(LibraryRanger)
    torch.testing.assert_close(weights_after(Ranger), theirs, rtol=0, atol=1e-7)


def test_clipping_bounds_the_steps_after_a_spike():
    def distance(clip):
        torch.manual_seed(0)
        weight = torch.zeros(50, requires_grad=True)
        optimizer = Ranger([weight], lr=1.0, clip=clip)
        for step in range(336):
            if step == 300:
                before = weight.detach().clone()
            weight.grad = torch.randn(50) * (1e4 if step == 300 else 1)
            optimizer.step()
        return (weight - before).norm()

    assert distance(2.0) < distance(None) / 2


def test_joined_gradients_on_cuda_give_the_same_steps(strict_cuda):
    def weights_after(device):
        torch.manual_seed(0)
        shapes = (6, 4), (6,), (2, 2, 2), (4, 10), (2,)  # the first and third have equally many inputs
        weights = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
        optimizer = Ranger([{"params": weights[:2], "lr": 0.3}, {"params": weights[2:]}], 0.1, 0.5, clip=2.0)
        for step in range(24):
            for number, weight in enumerate(weights):
                is_spike = (step, number) in ((21, 0), (22, 3))
                weight.grad = (torch.randn(weight.shape) * (100 if is_spike else 1)).to(device)
            optimizer.step()
        return [weight.detach().cpu() for weight in weights]

    with strict_cuda():
        on_gpu = weights_after("cuda")
    torch.testing.assert_close(on_gpu, weights_after("cpu"))
