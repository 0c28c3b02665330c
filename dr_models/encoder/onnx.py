"""The encoder as an ONNX graph, for use outside Python."""

import copy
import warnings
from typing import Any

import torch

from dr_models.errors import UserError, import_extra
from dr_models.networks.base import Network
from dr_models.numerics.scaler import Scaler


class _Graph(torch.nn.Module):
    def __init__(self, network: Network, scaler: Scaler) -> None:
        super().__init__()
        self.network, self.scaler = network, scaler

    def forward(self, expression: torch.Tensor) -> torch.Tensor:
        return self.network.encode(self.scaler(expression))


def to_onnx(network: Network, scaler: Scaler) -> bytes:
    """The graph takes float32 log2 values of all genes, in order; it neither aligns nor fills."""
    if scaler.reference is not None:
        raise UserError("The ONNX graph cannot hold the step of data.quantiles. Leave out onnx=true.")
    import_extra("onnxscript", "onnx")
    graph = copy.deepcopy(_Graph(network, scaler)).cpu().eval()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the exporter's own
        program = torch.onnx.export(
            graph,
            (graph.scaler.mean.repeat(2, 1),),
            input_names=["expression"],
            output_names=["latents"],
            dynamic_shapes=[{0: "samples"}],
            verbose=False,
        )
    assert program is not None
    _drop_notes(model := program.model_proto)
    return model.SerializeToString()


def _drop_notes(message: Any) -> None:
    """The exporter notes where each node came from, with the paths of this machine."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _drop_notes(part)
