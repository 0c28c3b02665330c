"""Ranger: RAdam, Lookahead and gradient centralisation."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

BETAS = (0.95, 0.999)
EPS = 1e-5
LOOKAHEAD_STEPS = 6
LOOKAHEAD_SHARE = 0.5
_UNCLIPPED_STEPS = 20  # behind a layer that starts at zero, the first gradients are zero too


class Ranger(torch.optim.AdamW):
    """RAdam is Adam at a corrected rate, so torch's fused AdamW does the work in one pass."""

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        """`clip` limits each weight's gradient to so many times its usual norm."""
        super().__init__(parameters, lr, BETAS, EPS, weight_decay)
        # Given to the constructor, `fused` would make Lightning refuse gradient_clip_val in mixed precision.
        for group in (self.defaults, *self.param_groups):
            group.update(fused=True, clip=clip, step=0)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            weights = [[w for w in group["params"] if w.grad is not None] for group in self.param_groups]
            settings = [self._prepare(*each) for each in zip(self.param_groups, weights, strict=True)]
            super().step()
            for group, own, before in zip(self.param_groups, weights, settings, strict=True):
                group.update(before)
                self._look_ahead(own, group["step"])
        return loss

    def _prepare(self, group: dict[str, Any], weights: list[Any]) -> dict[str, float]:
        """Centre and clip the gradients, and set AdamW up for this step; returns the settings to restore."""
        group["step"] += 1
        for weight in weights:
            if weight.ndim > 1:
                weight.grad -= weight.grad.mean(tuple(range(1, weight.ndim)), keepdim=True)
        if group["clip"] and weights and group["step"] >= _UNCLIPPED_STEPS:
            self._clip(weights, group["clip"], group["step"])
        before, rectifier = (
            {name: group[name] for name in ("lr", "weight_decay", "eps")},
            _rectifier(group["step"]),
        )
        group["lr"] = group["lr"] * rectifier
        group["weight_decay"] /= rectifier or 1
        group["eps"] /= math.sqrt(1 - BETAS[1] ** group["step"])  # Ranger adds it before the bias correction
        return before

    def _look_ahead(self, weights: list[Any], step: int) -> None:
        for weight in weights:
            if "slow" not in self.state[weight]:
                self.state[weight]["slow"] = weight.detach().clone()
        if weights and step % LOOKAHEAD_STEPS == 0:
            slow = [self.state[weight]["slow"] for weight in weights]
            torch._foreach_lerp_(slow, weights, LOOKAHEAD_SHARE)
            torch._foreach_copy_(weights, slow)

    def _clip(self, weights: list[Any], limit: float, step: int) -> None:
        """The second moment is slow to follow a spike, whose steps would be many times the rate."""
        gradients = [weight.grad for weight in weights]
        norms, state = torch.stack(torch._foreach_norm(gradients)), self.state[weights[0]]
        if step > _UNCLIPPED_STEPS:
            allowed = norms.minimum(limit * state["usual_norms"].to(norms))
            torch._foreach_mul_(gradients, list((allowed / norms).nan_to_num(1.0)))
            norms = state["usual_norms"].to(norms).lerp(allowed, 0.05)
        state["usual_norms"] = norms


def _rectifier(step: int) -> float:
    """RAdam's factor on the rate. The first five steps only gather moments: the usual plain
    momentum steps there grow with the loss's scale, and can wreck a good start."""
    limit = 2 / (1 - BETAS[1]) - 1
    length = limit - 2 * step * BETAS[1] ** step / (1 - BETAS[1] ** step)
    if length < 5:
        return 0.0
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
