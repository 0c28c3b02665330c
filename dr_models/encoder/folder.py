"""The encoder folder: config.json, model.safetensors, a sketch of the training samples and a model card."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import safe_open

from dr_models.encoder import activity, samples
from dr_models.encoder.linear import LINEAR, LinearMaps, linear_maps
from dr_models.encoder.scaling import Scaling
from dr_models.encoder.sketch import Sketch
from dr_models.errors import UserError
from dr_models.imports import BUILT_IN_ENCODERS
from dr_models.storage.folder import FolderFormat

if TYPE_CHECKING:  # these import torch, which a linear encoder does without
    from dr_models.encoder.network import NetworkMaps
    from dr_models.networks.base import Network
    from dr_models.numerics.scaler import Scaler

CONFIG, WEIGHTS, ONNX = "config.json", "model.safetensors", "model.onnx"
FORMAT = FolderFormat(CONFIG, 2, "Copy it again, or export it again.", optional=(ONNX, activity.FILE))


def write_encoder(
    folder: Path,
    config: Mapping[str, Any],
    network: "Network",
    scaler: "Scaler",
    training_samples: samples.TrainingSamples,
    other_files: Mapping[str, bytes],
) -> None:
    from safetensors.torch import save

    scaling = {"mean": scaler.mean.tolist(), "scale": scaler.scale.tolist()}
    tensors = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
    tensors |= {"fill.loadings": scaler.loadings, "fill.noise": scaler.noise}
    if scaler.reference is not None:
        tensors["quantiles.reference"] = scaler.reference
    # As bytes, since safetensors' own writer would ignore the umask; copied, since it refuses tied weights.
    weights = save({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()})
    files = {WEIGHTS: weights, samples.FILE: Sketch.of(training_samples).to_bytes(), **other_files}
    FORMAT.write(folder, {**config, "scaling": scaling}, files)


def find_encoder(name: str | PathLike[str]) -> Path:
    """The folder of a built-in encoder, or this path. An encoder of one's own goes first."""
    folder = Path(name).expanduser()
    return folder if (folder / CONFIG).is_file() else BUILT_IN_ENCODERS.get(str(name), folder)


def read_encoder(folder: Path) -> tuple[dict[str, Any], "LinearMaps | NetworkMaps", Scaling]:
    if not (folder / CONFIG).is_file():
        is_run = (folder / "config.yaml").is_file()
        advice = f"Give {folder / 'encoder'}, which" if is_run else "Give the encoder folder that"
        raise UserError(
            f"{folder} is not an encoder: it has no {CONFIG}. {advice} `dr-models evaluate` writes, "
            f"or the name of a built-in one: {', '.join(BUILT_IN_ENCODERS)}."
        )
    with FORMAT.reading(folder) as config, safe_open(folder / WEIGHTS, "numpy") as file:

        def stored(name: str) -> np.ndarray:
            return file.get_tensor(name).astype(float)

        mean, scale = (np.array(config["scaling"][name], float) for name in ("mean", "scale"))
        architecture, noise = config["architecture"], np.sqrt(stored("fill.noise"))
        maps: LinearMaps | NetworkMaps
        if architecture["name"] in LINEAR:
            maps = linear_maps(architecture, lambda name: stored(f"network.{name}"), scale)
            if maps.filters.shape != (len(maps.latent_names), len(mean)):
                raise ValueError("its weights do not fit its architecture")
        else:
            from dr_models.encoder import network

            maps = network.NetworkMaps(architecture, folder / WEIGHTS)
        if not len(config["genes"]) == len(mean) == len(scale) == len(noise):
            raise ValueError("its genes and weights differ in number")
        more = [] if maps.fill_factors is None else [maps.fill_factors]
        loadings = np.concatenate([file.get_tensor("fill.loadings"), *more], dtype=float)
        loadings /= noise
        reference = stored("quantiles.reference") if "quantiles.reference" in file.keys() else None  # noqa: SIM118
        return config, maps, Scaling(mean, scale, loadings, noise, reference)
