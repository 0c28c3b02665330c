"""The fixed names by which checkpoints and encoders refer to a network, so that they name no code."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from dr_models.errors import UserError
from dr_models.imports import import_named
from dr_models.networks.base import Network
from dr_models.networks.linear import Mixture, Orthogonal
from dr_models.networks.plain import PlainNetwork
from dr_models.networks.programs import Programs
from dr_models.networks.residual import ResidualAutoencoder
from dr_models.networks.variational import VariationalOnAxes, VariationalOnGenes

_BUILT_IN: dict[str, type[Network]] = {
    "orthogonal": Orthogonal,
    "mixture": Mixture,
    "plain": PlainNetwork,
    "programs": Programs,
    "residual": ResidualAutoencoder,
    "variational": VariationalOnAxes,
    "variational_on_genes": VariationalOnGenes,
}
_NETWORKS = dict(_BUILT_IN)
_MODULES = "DR_MODELS_NETWORKS"

NetworkClass = TypeVar("NetworkClass", bound=type[Network])


def register_network(name: str) -> Callable[[NetworkClass], NetworkClass]:
    """A class decorator that lets checkpoints and encoders refer to a Network of your own.

    Parameters
    ----------
    name : str
        What they will call it. They load wherever a network is registered under this name.
    """

    def register(network: NetworkClass) -> NetworkClass:
        # A notebook may define the same class again.
        if name in _BUILT_IN or _NETWORKS.get(name, network).__qualname__ != network.__qualname__:
            raise UserError(f"The name '{name}' belongs to {_NETWORKS[name].__name__}. Choose another.")
        _NETWORKS[name] = network
        return network

    return register


def build_network(architecture: Mapping[str, Any]) -> Network:
    """`architecture` holds a `name` and that network's arguments."""
    arguments = dict(architecture)
    if not arguments.keys() >= {"name", "n_latent"}:
        raise UserError(f"A model's plan must give its network's name and n_latent, not just {arguments}.")
    if (name := arguments.pop("name")) not in _NETWORKS:
        for module in os.environ.get(_MODULES, "").replace(",", " ").split():
            import_named(_MODULES, module)
    if name not in _NETWORKS:
        raise UserError(
            f"The network '{name}' is not registered here. Import the module that calls register_network for "
            f"it; for a command, set {_MODULES}=that_module. If it is one of ours, upgrade dr-models."
        )
    network = _NETWORKS[name](**arguments)
    network.n_latent = arguments["n_latent"]
    return network


def restore_network(architecture: Mapping[str, Any], weights: Mapping[str, Tensor]) -> Network:
    # Ours skip their initial weights. Another's may tie weights, or hold tensors that are not saved.
    is_ours = architecture["name"] in _BUILT_IN
    with torch.device("meta" if is_ours else "cpu"):
        network = build_network(architecture)
    network.load_state_dict(weights, assign=is_ours)
    return network
