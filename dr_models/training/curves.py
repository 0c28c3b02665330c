"""The default logger."""

from collections.abc import Mapping
from typing import Any

from pytorch_lightning.loggers import TensorBoardLogger


class CurvesFirst(TensorBoardLogger):
    """TensorBoard unfolds the first two groups of tags by name, so `training` and `validation` are those."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        shown = {name: value for name, value in metrics.items() if name not in ("epoch", "val_loss")}
        super().log_metrics(shown, step)
