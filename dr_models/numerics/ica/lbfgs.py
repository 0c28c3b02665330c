"""L-BFGS steps for a batch of runs. Every choice is a mask on the device, so the host never waits."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from dr_models.numerics.ica.batch import Stacked
from dr_models.numerics.ica.rotations import LONGEST_TURN, longest_rows, shortened

_MEMORY = 5


@dataclass
class InverseHessian(Stacked):
    """The estimate from each run's last few steps, in the compact form of Byrd, Nocedal and Schnabel (1994).

    A step that is missing, or that met no positive curvature, is stored as zeros and changes nothing.
    """

    steps: Tensor  # runs x memory x values, the oldest first
    effects: Tensor  # what each step did to the gradient
    products: Tensor  # runs x memory x memory: steps @ effects.T, of which the upper triangle counts
    scale: Tensor  # of the preconditioner
    reach: Tensor  # radians that a row may turn in the next step
    last_step: Tensor
    last_gradient: Tensor

    @classmethod
    def empty(cls, rotations: Tensor) -> Self:
        n_runs, size, _ = rotations.shape
        history, ones = rotations.new_zeros(n_runs, _MEMORY, size**2), rotations.new_ones(n_runs, 1, 1)
        products = torch.eye(_MEMORY, device=rotations.device).expand(n_runs, -1, -1)
        return cls(history, history, products, ones, LONGEST_TURN * ones, *[torch.zeros_like(rotations)] * 2)

    def step(self, gradient: Tensor, curvature: Tensor) -> Tensor:
        """The next step, for the gradient where the last one ended. `curvature` is the preconditioner."""
        slope, curvature = (matrix.view(len(matrix), 1, -1) for matrix in (gradient, curvature))
        slopes = self._remember(slope, curvature)
        weights = torch.linalg.solve_triangular(self.products, slopes, upper=True)
        direction = torch.baddbmm(slope, weights.mT, self.effects, beta=-1).div_(curvature).mul_(self.scale)
        diagonal = self.products.diagonal(dim1=1, dim2=2)[..., None]
        excess = _dots(self.effects, direction).addcmul_(diagonal, weights)
        weights = torch.linalg.solve_triangular(self.products.mT, excess, upper=False)
        direction.baddbmm_(weights.mT, self.steps, alpha=-1)
        self.last_step, self.last_gradient = shortened(direction.view_as(gradient), self.reach), gradient
        return self.last_step

    def forget(self, place: int) -> None:
        """For a run that has been moved by other means."""
        new = self.empty(self.last_step[:1])
        self.combined(lambda ours, blank: ours[place].copy_(blank[0]), new)

    def _remember(self, slope: Tensor, curvature: Tensor) -> Tensor:
        """Take in the last step. Returns the slope along each stored step."""
        effect = slope - self.last_gradient.view_as(slope)
        self.steps = torch.cat([self.steps[:, 1:], self.last_step.view_as(slope)], 1)
        slopes, column = _dots(self.steps, slope), _dots(self.steps, effect)
        product = column[:, -1:]
        # In place of a line search: the slopes at a step's two ends tell whether it went uphill.
        # After a good step the reach grows slowly, since doubling would let it fall into a cycle.
        went_uphill = 2 * slopes[:, -1:] > product
        longer = (1.25 * self.reach).clamp_max_(LONGEST_TURN)
        self.reach = torch.where(went_uphill, longest_rows(self.last_step) / 2, longer)
        is_curved = product > 0
        self.scale = torch.where(is_curved, product / _dots(effect, effect / curvature), self.scale)
        self.steps[:, -1:].mul_(is_curved)
        slopes[:, -1:].mul_(is_curved)
        self.effects = torch.cat([self.effects[:, 1:], effect.mul_(is_curved)], 1)
        column.mul_(is_curved)[:, -1:].masked_fill_(~is_curved, 1)  # keeps the triangle invertible
        self.products = torch.cat(
            [torch.nn.functional.pad(self.products[:, 1:, 1:], (0, 0, 0, 1)), column], 2
        )
        return slopes


def _dots(many: Tensor, one: Tensor) -> Tensor:
    """Runs x len(many) x 1. As a batched product, each long sum would keep only a sliver of a GPU busy."""
    return (many * one).sum(2, keepdim=True)
