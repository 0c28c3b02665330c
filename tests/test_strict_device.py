"""The stand-in for CUDA must itself refuse and count, or the tests that rest on it would hold nothing."""

import pytest
import torch


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + torch.ones(3), "same device"),
        (lambda x: x.numpy(), "can't convert cuda:0"),
        (lambda x: x.long() @ x.long(), "not implemented for integers"),
        (lambda x: torch.randn(3, device=x.device, generator=torch.Generator()), "another device"),
        (lambda x: x.new_empty(1000), "out of memory"),
    ],
)
def test_it_refuses_what_cuda_refuses(strict_cuda, mistake, message):
    with strict_cuda(n_bytes=2000), pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(3, device="cuda"))


def test_it_counts_launches_and_syncs(strict_cuda):
    with strict_cuda() as ledger:
        total = torch.ones(2, 3, device="cuda").T.sum()
        assert (ledger.counts["launches"], ledger.counts["syncs"]) == (2, 0)
        assert float(total) == 6
        assert (ledger.counts["launches"], ledger.counts["syncs"]) == (2, 1)
