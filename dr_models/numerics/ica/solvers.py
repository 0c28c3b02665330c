"""Two ways from a random rotation to one that passes FastICA's stopping test (symmetric, log cosh).

A solver is a generator that yields after each pass over the genes: None while it is under way,
and at last the rotation that passed the test in full precision. Its caller counts and can stop it.
"""

from collections import deque
from collections.abc import Generator, Iterator

import torch

from dr_models.numerics.ica.passes import WhiteGenes

Steps = Iterator[torch.Tensor | None]

_STEP_SIZE, _MOMENTUM = 1.4, 0.82
_LEAST_GAIN = 0.001  # momentum ends when two steps add a smaller share to the sources' strength
_MOST_STEPS = 96
_MEMORY = 5  # of L-BFGS
_LEAST_CURVATURE = 0.04  # a pair of Gaussian sources has none
_LONGEST_TURN = 0.6  # radians that a row may turn in one step
_ROUGH_LIMIT = 1e-5  # 16 bits cannot resolve changes much below this


def fastica(genes: WhiteGenes, rotation: torch.Tensor, tol: float) -> Steps:
    """The plain fixed-point iteration."""
    while True:
        turn, change = _fastica_step(genes.exact(rotation))
        yield rotation if change < tol else None
        rotation = _tidied(turn @ rotation)


def lbfgs(genes: WhiteGenes, rotation: torch.Tensor, tol: float) -> Steps:
    """FastICA's leaps away from the start, momentum across the plateaus, and L-BFGS to settle."""
    for half in (0, 1):
        rotation = _fastica_step(genes.half(rotation, half))[0] @ rotation
        yield None
    rotation = yield from _glide(genes, rotation)
    yield from _settle(genes, rotation, tol)


SOLVERS = {"lbfgs": lbfgs, "fastica": fastica}


def _glide(genes: WhiteGenes, rotation: torch.Tensor) -> Generator[None, None, torch.Tensor]:
    """Heavy-ball steps. Momentum also averages out the noise of alternating between halves of the genes."""
    velocity, last_newton = torch.zeros_like(rotation), torch.zeros_like(rotation)
    strength, sizes = None, []
    for step in range(_MOST_STEPS):
        update = genes.half(rotation, step % 2)
        yield None
        strength = update.diagonal() if strength is None else strength.lerp(update.diagonal(), 0.5)
        gradient, curvature = _derivatives(update, strength)
        newton = gradient.div_(curvature.clamp_min_(_LEAST_CURVATURE))
        sizes.append(float(torch.linalg.vector_norm(update.diagonal(), 1)))
        if step >= 3 and sum(sizes[-2:]) < sum(sizes[-4:-2]) * (1 + _LEAST_GAIN):
            # Go on from between the last two points, each of which leans towards one half.
            return _turned(rotation, _shortened((velocity + newton + last_newton) / -2))
        # Momentum builds up slowly, or it would swing about an optimum that is near.
        momentum, last_newton = min((step + 1) / (step + 5), _MOMENTUM), newton
        velocity.mul_(momentum).sub_(newton, alpha=min(0.85 * (1 + momentum), _STEP_SIZE))
        rotation = _turned(rotation, _shortened(velocity))
    return rotation


def _settle(genes: WhiteGenes, rotation: torch.Tensor, tol: float) -> Steps:
    """L-BFGS on the rotation, preconditioned as FastICA is: the idea of Picard-O (Ablin et al. 2018)."""
    memory, is_exact, before = _InverseHessian(), False, 0.0
    threshold = tol  # for the expected change, below which the real test is worth its cost
    while True:
        rotation = _tidied(rotation) if is_exact else rotation
        update = genes.exact(rotation) if is_exact else genes.rough(rotation)
        gradient, curvature = _derivatives(update, update.diagonal())
        expected = _expected_change(gradient, curvature)
        if expected >= threshold:
            yield None
        elif not is_exact:
            yield None
            is_exact = True
            continue
        else:
            turn, change = _fastica_step(update)
            yield rotation if change < tol else None
            if change > 100 * tol:  # Stationary, but no fixed point of FastICA, whose own step leads away.
                rotation, memory, threshold, is_exact = turn @ rotation, _InverseHessian(), tol, False
                continue
            threshold = 0.9 * expected * tol / max(change, tol)
        # A rough pass is wasted if, at the present rate, the next point is the one to test.
        is_exact, before = expected < _ROUGH_LIMIT or 2 * expected**2 < threshold * before, expected
        rotation = _turned(rotation, memory.step(gradient, curvature.clamp_min_(_LEAST_CURVATURE)))


class _InverseHessian:
    """L-BFGS's estimate of it, from the last few steps and what each did to the gradient."""

    def __init__(self) -> None:
        self._history: deque[tuple[torch.Tensor, torch.Tensor, float]] = deque(maxlen=_MEMORY)
        self._last: tuple[torch.Tensor, torch.Tensor] | None = None
        self._reach = _LONGEST_TURN

    def step(self, gradient: torch.Tensor, curvature: torch.Tensor) -> torch.Tensor:
        if self._last:
            step, effect = self._last[0], gradient - self._last[1]
            # In place of a line search: the slopes at a step's two ends tell whether it went uphill.
            if _dot(step, gradient + self._last[1]) > 0:
                self._reach = _longest_turn(step) / 2
            else:  # Doubling would let it fall into a cycle.
                self._reach = min(1.25 * self._reach, _LONGEST_TURN)
            if (product := _dot(step, effect)) > 0:
                self._history.append((step, effect, product))
        direction, weights = -gradient, []
        for step, effect, product in reversed(self._history):
            weights.append(_dot(step, direction) / product)
            direction.sub_(effect, alpha=weights[-1])
        direction /= curvature
        if self._history:
            _, effect, product = self._history[-1]
            direction *= product / _dot(effect, effect / curvature)
        for (step, effect, product), weight in zip(self._history, reversed(weights), strict=True):
            direction.add_(step, alpha=weight - _dot(effect, direction) / product)
        self._last = _shortened(direction, self._reach), gradient
        return direction


def _dot(a: torch.Tensor, b: torch.Tensor) -> float:
    return float(torch.dot(a.reshape(-1), b.reshape(-1)))


def _fastica_step(update: torch.Tensor) -> tuple[torch.Tensor, float]:
    """The orthogonal matrix nearest to the update, and the largest 1 - |cosine| by which it turns a row."""
    precise = update.double()
    values, vectors = torch.linalg.eigh(precise @ precise.T)
    if values[0] > 1e-12 * values[-1]:
        turn = (vectors * values.rsqrt()) @ (vectors.T @ precise)
    else:  # The slower way, which keeps the rank of a singular update.
        left, _, right = torch.linalg.svd(precise)
        turn = left @ right
    return turn.to(update.dtype), 1 - float(turn.diagonal().abs().min())


def _expected_change(gradient: torch.Tensor, curvature: torch.Tensor) -> float:
    """A cheap estimate of the change that `_fastica_step` would report."""
    return _longest_turn(gradient / curvature.clamp_min(1e-9)) ** 2 / 2


def _derivatives(update: torch.Tensor, strength: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For a turn in the plane of each pair of sources: the loss's slope, and its curvature if independent."""
    signed, size = update * strength.sign()[:, None], strength.abs()
    return (signed.T - signed).contiguous(), size[:, None] + size


def _longest_turn(step: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(step, dim=1).max())


def _shortened(step: torch.Tensor, reach: float = _LONGEST_TURN) -> torch.Tensor:
    """Scale the step down, in place, if some row would turn too far."""
    return step.mul_(reach / turn) if (turn := _longest_turn(step)) > reach else step


def _turned(rotation: torch.Tensor, step: torch.Tensor) -> torch.Tensor:
    """Apply the Cayley transform of a skew-symmetric step, which is a rotation however long the step."""
    system = step * -0.5
    system.diagonal().add_(1)
    return (2 * torch.linalg.solve_ex(system, rotation).result - rotation).contiguous()


def _tidied(rotation: torch.Tensor) -> torch.Tensor:
    """Undo the drift from orthogonality that rounding causes: one Newton-Schulz step."""
    return torch.addmm(rotation, rotation @ rotation.T, rotation, beta=1.5, alpha=-0.5)
