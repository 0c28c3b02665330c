"""Ranger: RAdam, Lookahead and gradient centralisation."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.optim.adam import adam

BETAS = (0.95, 0.999)
EPS = 1e-5
LOOKAHEAD_STEPS = 6
LOOKAHEAD_SHARE = 0.5
_UNCLIPPED_STEPS = 20  # behind a layer that starts at zero, the first gradients are zero too


class Ranger(torch.optim.Optimizer):
    """RAdam is Adam at a corrected rate, so torch's fused Adam does the work in one pass over the weights."""

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        """`clip` limits each weight's gradient to so many times its usual norm."""
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "clip": clip, "step": 0})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                self._update(group)
        return loss

    def _update(self, group: dict[str, Any]) -> None:
        group["step"] += 1
        step, lr = group["step"], group["lr"]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        for weight in weights:
            if not self.state[weight]:
                moments = {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
                self.state[weight] = {**moments, "slow": weight.detach().clone()}
            if weight.ndim > 1:
                weight.grad -= weight.grad.mean(1, keepdim=True)
        if group["clip"]:
            self._clip(weights, group["clip"], step)
        means, squares, slow = ([self.state[w][name] for w in weights] for name in ("mean", "square", "slow"))
        rectifier = _rectifier(step)
        adam(
            weights,
            [weight.grad for weight in weights],
            means,
            squares,
            [],
            list(torch.full((len(weights),), step - 1.0, device=weights[0].device)),
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=lr * rectifier,
            weight_decay=group["weight_decay"] / (rectifier or 1),
            eps=EPS / math.sqrt(1 - BETAS[1] ** step),  # Ranger adds it before the bias correction
            maximize=False,
        )
        if step % LOOKAHEAD_STEPS == 0:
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
