"""Where a fit stands."""

from dataclasses import dataclass, field
from typing import Any

_LEAST_GAIN = 5e-4


@dataclass
class Progress:
    """The order of rows and all random numbers follow from this and the seed, so no RNG state is kept."""

    epoch: int = 0  # finished ones
    batch: int = 0  # finished in the current epoch
    step: int = 0  # finished batches in all
    history: list[dict[str, float]] = field(default_factory=list)  # one record a validation

    @property
    def best(self) -> dict[str, float]:
        """The record with the lowest score. A gain too small to be more than chance does not count."""
        best = self.history[0]
        for record in self.history:
            score = best["validation/score"]
            if record["validation/score"] < score - abs(score) * _LEAST_GAIN:
                best = record
        return best

    def as_loop_state(self, global_step: int) -> dict[str, Any]:
        """This position, as a checkpoint gives it to Lightning's fit loop.

        Lightning's own record depends on the hook that saved it, and takes an epoch that was cut short
        for a finished one.
        """

        def count(n: int) -> dict[str, int]:
            return dict.fromkeys(("ready", "started", "processed", "completed"), n)

        epochs = count(self.epoch) | dict.fromkeys(("ready", "started"), self.epoch + (self.batch > 0))
        batches = {"total": count(self.step), "current": count(self.batch), "is_last_batch": False}
        steps = {"total": {"ready": global_step, "completed": global_step}, "current": {}}
        return {
            "epoch_progress": {"total": epochs, "current": epochs},
            "epoch_loop.batch_progress": batches,
            "epoch_loop.state_dict": {"_batches_that_stepped": global_step},
            "epoch_loop.manual_optimization.optim_step_progress": steps,
            "epoch_loop.automatic_optimization.optim_progress": {
                "optimizer": {"step": steps, "zero_grad": {"total": {}, "current": {}}}
            },
        }
