from contextlib import nullcontext

import torch

from dr_models.models.low_precision import weights_cast_together
from dr_models.networks.layers import mlp


def test_casting_together_gives_the_gradients_of_autocast():
    torch.manual_seed(0)
    network, inputs = mlp([7, 9, 3]), torch.randn(16, 7)
    network[0].bias.requires_grad_(False)

    def gradients(context, dtype):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16), context:
            assert network[0].weight.dtype == dtype
            loss = network(inputs).float().square().sum()
        loss.backward()
        return [weight.grad for weight in network.parameters()]

    together = gradients(weights_cast_together(network, inputs.device), torch.bfloat16)
    torch.testing.assert_close(together, gradients(nullcontext(), torch.float32), rtol=0, atol=0)
