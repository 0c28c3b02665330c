"""Ranger: RAdam, Lookahead and gradient centralisation."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from dr_models.models.gradient_sets import gradient_set

BETAS = (0.95, 0.999)
EPS = 1e-5
LOOKAHEAD_STEPS = 6
LOOKAHEAD_SHARE = 0.5
_UNCLIPPED_STEPS = 20  # behind a layer that starts at zero, the first gradients are zero too
_NORM_SHARE = 0.05  # of a step's gradient norm in the usual one


class Ranger(torch.optim.Optimizer):
    """RAdam is Adam at a corrected rate, so torch's fused Adam does most of the work in one pass.

    A step is `advance`, `update` and `look_ahead`. Whatever changes between steps reaches `update` as a
    tensor on the device, so it launches the same kernels each time, as a CUDA graph requires.
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        """`clip` limits each weight's gradient to so many times its usual norm."""
        defaults = {"lr": lr, "betas": BETAS, "eps": EPS, "weight_decay": weight_decay, "step": 0}
        super().__init__(parameters, defaults | {"clip": clip})
        self._work: _Workspace | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Torch also loads a state dict through this."""
        super().__setstate__(state)
        self._work = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            self.advance()
            self.update()
            self.look_ahead()
        return loss

    def advance(self) -> None:
        """Count the step, and send its scalars to the device."""
        for group in self.param_groups:
            group["step"] += 1
        weights = [[w for w in group["params"] if w.grad is not None] for group in self.param_groups]
        if not (self._work and self._work.serves(weights)):
            self._work = _Workspace(self, weights) if any(weights) else None
        if self._work:
            is_early = self.param_groups[0]["step"] <= _UNCLIPPED_STEPS
            scalars = [is_early, 1 if is_early else _NORM_SHARE]
            scalars += [scalar for group in self.param_groups for scalar in _rate_and_decay(group)]
            self._work.scalars.copy_(torch.tensor(scalars, dtype=self._work.scalars.dtype), non_blocking=True)

    def update(self) -> None:
        """Centre and clip the gradients, and take RAdam's step."""
        if self._work:
            self._work.update()

    def look_ahead(self) -> None:
        """Every few steps, go part of the way back to where the weights were."""
        if (work := self._work) and self.param_groups[0]["step"] % LOOKAHEAD_STEPS == 0:
            torch._foreach_lerp_(work.slow, work.weights, LOOKAHEAD_SHARE)
            torch._foreach_copy_(work.weights, work.slow)


class _Workspace:
    """The tensors of a step, for the weights that have gradients; some are the optimizer's state."""

    def __init__(self, optimizer: Ranger, by_group: list[list[Tensor]]) -> None:
        self.weights = weights = [weight for own in by_group for weight in own]
        self.gradients, self._device = gradient_set(weights), weights[0].device
        self._settings = optimizer.param_groups
        states = [optimizer.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if "slow" not in state:
                state["slow"] = weight.detach().clone()
                state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
        self.means, self.squares, self.slow = (
            [state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "slow")
        )

        self.groups: list[slice] = []
        self.usual_norms = weights[0].new_zeros(len(weights))
        for own in by_group:
            start = self.groups[-1].stop if self.groups else 0
            self.groups.append(slice(start, start + len(own)))
            if own and optimizer.param_groups[0]["clip"]:  # a group's norms are saved with its first weight
                norms = self.usual_norms[self.groups[-1]]
                states[start]["usual_norms"] = norms.copy_(states[start].get("usual_norms", norms))

        self.scalars = weights[0].new_zeros(2 + 2 * len(by_group))
        self.is_early, self.norm_share, *others = self.scalars.unbind()
        self.rates, self.decays = others[::2], others[1::2]
        self.one = weights[0].new_ones(())
        # The rates hold the bias corrections. At so late a step, the fused kernel adds none of its own.
        self.late_step = torch.full((), 1e9, dtype=torch.float32, device=self._device)

    def update(self) -> None:
        gradients = self.gradients.centred()
        if limit := self._settings[0]["clip"]:
            # The second moment is slow to follow a spike, whose steps would be many times the rate.
            norms = torch.stack(torch._foreach_norm(gradients))
            factors = self.is_early.addcdiv(self.usual_norms, norms, value=limit).fmin(self.one)
            self.gradients.scale(gradients, factors)
            self.usual_norms.lerp_(norms * factors, self.norm_share)
        for group, own, rate, decay in zip(self._settings, self.groups, self.rates, self.decays, strict=True):
            if not (weights := self.weights[own]):
                continue
            if group["weight_decay"]:
                torch._foreach_mul_(weights, decay)
            torch._fused_adam_(
                weights,
                gradients[own],
                self.means[own],
                self.squares[own],
                [],
                [self.late_step] * len(weights),
                lr=rate,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=0.0,
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )

    def serves(self, by_group: list[list[Tensor]]) -> bool:
        ids = [id(weight) for own in by_group for weight in own]
        return ids == list(map(id, self.weights)) and self.weights[0].device == self._device


def _rate_and_decay(group: dict[str, Any]) -> tuple[float, float]:
    """The factors on the moments' ratio, and on the weights."""
    step, (first, second) = group["step"], group["betas"]
    if not (rectifier := _rectifier(step)):
        return 0.0, 1.0
    rate = group["lr"] * rectifier * math.sqrt(1 - second**step) / (1 - first**step)
    return rate, 1 - group["lr"] * group["weight_decay"]


def _rectifier(step: int) -> float:
    """RAdam's factor on the rate. The first five steps only gather moments: the usual plain
    momentum steps there grow with the loss's scale, and can wreck a good start."""
    limit = 2 / (1 - BETAS[1]) - 1
    length = limit - 2 * step * BETAS[1] ** step / (1 - BETAS[1] ** step)
    if length < 5:
        return 0.0
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
