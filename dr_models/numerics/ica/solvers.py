"""Two ways from random rotations to ones that pass FastICA's stopping test (symmetric, log cosh).

A solver takes attempts and gives them back as they end. Each of its stages moves a batch of runs at
once, and the host waits for the device only to learn which of them are finished.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from dr_models.numerics.ica.batch import Attempt, Problem, Stage, through
from dr_models.numerics.ica.lbfgs import InverseHessian
from dr_models.numerics.ica.passes import N_SUBSETS
from dr_models.numerics.ica.rotations import longest_rows, nearest_orthogonal, shortened, tidied, turned

_STEP_SIZE, _MOMENTUM = 1.4, 0.9
_LEAST_DRIFT = 0.22  # momentum ends when a round of steps turns the average row by fewer radians
_MOST_STEPS = 76
# How far each source's curvature is drawn towards the mean. Weak sources would overshoot on their own.
_GLIDE_POOLING, _SETTLE_POOLING = 0.5, 0.375
_LEAST_CURVATURE = 0.02  # a Gaussian source has none
_ROUGH_LIMIT = 0.0045  # radians; 16 bits cannot resolve turns much below this


def fastica(attempts: Iterator[Attempt], problem: Problem) -> Iterator[Attempt]:
    """The plain fixed-point iteration."""
    return through(_FixedPoint, attempts, problem, problem.max_passes)


def lbfgs(attempts: Iterator[Attempt], problem: Problem) -> Iterator[Attempt]:
    """Momentum across the plateaus, and L-BFGS to settle."""
    if (most := min(_MOST_STEPS, problem.max_passes // 2)) >= _Glide.PASSES:
        attempts = through(_Glide, attempts, problem, most)
    return through(_Settle, attempts, problem, problem.max_passes)


SOLVERS = {"lbfgs": lbfgs, "fastica": fastica}


@dataclass
class _FixedPoint(Stage):
    def advance(self, problem: Problem) -> dict[int, Tensor]:
        tested = self.rotations
        turns, sines = _fastica_step(problem.genes.exact(tested))
        self.rotations = tidied(turns @ tested)
        return {place: tested[place] for place in _places(sines < _sine(problem.tol))}


@dataclass
class _Glide(Stage):
    """Heavy-ball steps on each subset of the genes in turn. Momentum averages out their noise."""

    PASSES = N_SUBSETS

    velocity: Tensor
    strength: Tensor  # of each source, smoothed over the last steps
    n_steps: Tensor

    @classmethod
    def begin(cls, rotations: Tensor, problem: Problem) -> Self:
        strength, n_steps = torch.zeros_like(rotations[:, :, :1]), rotations.new_zeros(len(rotations), 1, 1)
        return cls(rotations, torch.zeros_like(rotations), strength, n_steps)

    def advance(self, problem: Problem) -> dict[int, Tensor]:
        counts = self.n_steps + torch.arange(1, N_SUBSETS + 1, device=self.n_steps.device)
        # Momentum builds up slowly, or it would swing about an optimum that is near.
        momenta = (counts / (counts + 4)).clamp_max_(_MOMENTUM)
        sizes = (0.85 * (1 + momenta)).clamp_max_(_STEP_SIZE)
        weights = counts.reciprocal().clamp_min_(0.5)
        start = rotations = self.rotations
        for subset in range(N_SUBSETS):
            momentum, size, weight = (values[..., subset, None] for values in (momenta, sizes, weights))
            update = problem.genes.subset(rotations, subset)
            self.strength.lerp_(_diagonals(update), weight)
            newton = _gradients(update, self.strength).div_(_curvatures(self.strength, _GLIDE_POOLING))
            self.velocity.mul_(momentum).addcmul_(newton, size, value=-1)
            rotations = turned(rotations, shortened(self.velocity))
        self.rotations, self.n_steps = tidied(rotations), counts[..., -1:]
        drift = torch.linalg.vector_norm(self.rotations - start, dim=2).mean(1)
        is_done = (drift < _LEAST_DRIFT) & (self.n_steps.flatten() > 2 * N_SUBSETS)
        return {place: self.rotations[place] for place in _places(is_done)}


@dataclass
class _Settle(Stage):
    """L-BFGS on the rotation, preconditioned as FastICA is: the idea of Picard-O (Ablin et al. 2018)."""

    memory: InverseHessian
    threshold: Tensor  # for the expected turn, below which the real test is worth its cost

    @classmethod
    def begin(cls, rotations: Tensor, problem: Problem) -> Self:
        # The estimate runs a little low.
        threshold = rotations.new_full((len(rotations), 1, 1), 0.88 * _sine(problem.tol))
        return cls(tidied(rotations), InverseHessian.empty(rotations), threshold)

    def advance(self, problem: Problem) -> dict[int, Tensor]:
        rotations, limit = self.rotations, _sine(problem.tol)
        update = problem.genes.rough(rotations)
        gradient, expected = _gradients_and_turns(update)
        finished, leaps = {}, {}
        near = (expected < self.threshold.clamp_min(_ROUGH_LIMIT)).flatten().nonzero()[:, 0]
        if len(near):
            tested = tidied(rotations[near])
            exact = problem.genes.exact(tested)
            gradient[near], expected = _gradients_and_turns(exact)
            turns, sines = _fastica_step(exact)
            self.threshold[near] = torch.minimum(self.threshold[near], 0.95 * limit * expected / sines)
            for row, (place, sine) in enumerate(zip(near.tolist(), sines.flatten().tolist(), strict=True)):
                if sine < limit:
                    finished[place] = tested[row]
                elif sine > min(10 * limit, 0.9):  # stationary, but no fixed point of FastICA
                    leaps[place] = _leap(turns[row] * exact[row].diagonal().sign()[:, None]) @ tested[row]
            if len(finished) == len(rotations):
                return finished
        step = self.memory.step(gradient, _curvatures(_diagonals(update), _SETTLE_POOLING))
        self.rotations = tidied(turned(rotations, step))
        for place, rotation in leaps.items():
            self.rotations[place], self.threshold[place] = rotation, limit
            self.memory.forget(place)
        return finished


def _fastica_step(updates: Tensor) -> tuple[Tensor, Tensor]:
    """The orthogonal matrix nearest to each update, and the sine of the widest angle that it turns a row."""
    turns = nearest_orthogonal(updates)
    sideways = turns.clone()
    _diagonals(sideways).zero_()  # float32 holds a small sine far better than a cosine near 1
    return turns, longest_rows(sideways)


def _leap(turn: Tensor) -> Tensor:
    """A way out of a stationary point at which FastICA would take this turn.

    Mostly the turn is a reflection: a blend of sources has tails lighter than a Gaussian's, while their
    own are heavier, or the reverse. FastICA would flip that blend for ever. Here it becomes a source.
    """
    identity = torch.eye(len(turn), device=turn.device)
    flipped = identity - (turn + turn.T) / 2  # twice the projection on such blends
    if flipped.trace() < 1:
        return turn
    nearest = flipped.diagonal().argmax()[None]
    blend = torch.nn.functional.normalize(flipped[nearest])
    mirror = torch.nn.functional.normalize(identity[nearest] + blend)
    return identity - 2 * mirror.T @ mirror


def _sine(tol: float) -> float:
    """Of the angle whose cosine is `tol` short of 1."""
    return (tol * (2 - tol)) ** 0.5


def _gradients_and_turns(updates: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients, and a cheap estimate of the sine that `_fastica_step` would report."""
    strength = _diagonals(updates)
    gradient, size = _gradients(updates, strength), strength.abs().clamp_min_(1e-9)
    return gradient, longest_rows(gradient / (size + size.mT))


def _gradients(updates: Tensor, strength: Tensor) -> Tensor:
    """The loss's slope for a turn in the plane of each pair of sources."""
    signed = updates * strength.sign()
    return torch.sub(signed.mT, signed, out=torch.empty_like(signed))  # or it would be stored transposed


def _curvatures(strength: Tensor, pooling: float) -> Tensor:
    """The loss's curvature for the same turns, if the sources were independent."""
    size = strength.abs()
    size.lerp_(size.mean(1, keepdim=True), pooling).clamp_min_(_LEAST_CURVATURE)
    return size + size.mT


def _diagonals(matrices: Tensor) -> Tensor:
    """A view, as runs x size x 1."""
    return matrices.diagonal(dim1=1, dim2=2)[..., None]


def _places(flags: Tensor) -> list[int]:
    return [place for place, flag in enumerate(flags.flatten().tolist()) if flag]
