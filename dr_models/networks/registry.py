"""The fixed names by which checkpoints and encoders refer to a network."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from dr_models.errors import UserError
from dr_models.networks.base import Network
from dr_models.networks.linear import Mixture, Orthogonal
from dr_models.networks.plain import PlainAutoencoder
from dr_models.networks.programs import Programs
from dr_models.networks.residual import ResidualAutoencoder
from dr_models.networks.variational import VariationalAutoencoder

NETWORKS: dict[str, Callable[..., Network]] = {
    "orthogonal": Orthogonal,
    "mixture": Mixture,
    "plain": PlainAutoencoder,
    "programs": Programs,
    "residual": ResidualAutoencoder,
    "variational": VariationalAutoencoder,
}


def build_network(architecture: Mapping[str, Any]) -> Network:
    """`architecture` holds a `name` and that network's arguments."""
    sizes = dict(architecture)
    if (name := sizes.pop("name")) not in NETWORKS:
        raise UserError(f"The architecture '{name}' is unknown to this version. Upgrade dr-models.")
    return NETWORKS[name](**sizes)


def restore_network(architecture: Mapping[str, Any], weights: Mapping[str, Tensor]) -> Network:
    with torch.device("meta"):
        network = build_network(architecture)
    network.load_state_dict(weights, assign=True)
    return network
