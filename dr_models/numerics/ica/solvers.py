"""One ICA run."""

from collections.abc import Iterator

import torch


def polar(matrix: torch.Tensor) -> torch.Tensor:
    values, vectors = torch.linalg.eigh(matrix.double() @ matrix.double().T)
    return ((vectors * values.clamp_min(1e-30).rsqrt()) @ vectors.T @ matrix.double()).to(matrix.dtype)


def solve(white: torch.Tensor, rotation: torch.Tensor, tol: float) -> Iterator[tuple[torch.Tensor, bool]]:
    while True:
        scores = (rotation @ white).tanh_()
        slope = 1 - scores.square().mean(1, keepdim=True)
        new = polar(scores @ white.T / white.shape[1] - slope * rotation)
        done = float((1 - (new * rotation).sum(1).abs()).max()) < tol
        rotation = new
        yield rotation, done
