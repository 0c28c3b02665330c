"""The encoder folder: config.json, model.safetensors, the training samples and a model card."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from dr_models.encoder import samples
from dr_models.errors import UserError
from dr_models.files import atomic
from dr_models.networks.base import Network
from dr_models.networks.registry import restore_network
from dr_models.numerics.scaler import Scaler

FORMAT_VERSION = 1
CONFIG, WEIGHTS, ONNX = "config.json", "model.safetensors", "model.onnx"


def write_encoder(
    folder: Path,
    config: Mapping[str, Any],
    network: Network,
    scaler: Scaler,
    training_samples: samples.TrainingSamples,
    other_files: Mapping[str, bytes],
) -> None:
    scaling = {"mean": scaler.mean.tolist(), "scale": scaler.scale.tolist()}
    tensors = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
    tensors |= {"fill.loadings": scaler.loadings, "fill.noise": scaler.noise}
    # safetensors' own writer would ignore the umask.
    files = {
        CONFIG: json.dumps(
            {"format_version": FORMAT_VERSION, **config, "scaling": scaling}, indent=1
        ).encode(),
        WEIGHTS: save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}),
        samples.FILE: training_samples.to_bytes(),
        **other_files,
    }
    with atomic(folder) as draft:
        if folder.is_dir():  # keep what a user has put there
            shutil.copytree(folder, draft, ignore=shutil.ignore_patterns(*files, ONNX))
        draft.mkdir(exist_ok=True)
        for name, content in files.items():
            (draft / name).write_bytes(content)


def read_encoder(folder: Path) -> tuple[dict[str, Any], Network, Scaler]:
    if not (folder / CONFIG).is_file():
        is_run = (folder / "config.yaml").is_file()
        advice = f"Give {folder / 'encoder'}, which" if is_run else "Give the encoder folder that"
        raise UserError(
            f"{folder} is not an encoder: it has no {CONFIG}. {advice} `dr-models evaluate` writes."
        )
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        if (version := config["format_version"]) > FORMAT_VERSION:
            raise UserError(f"{folder} has the newer format {version}. Upgrade dr-models to open it.")
        tensors = load_file(folder / WEIGHTS)
        loadings, noise = tensors.pop("fill.loadings"), tensors.pop("fill.noise")
        weights = {name.removeprefix("network."): tensor for name, tensor in tensors.items()}
        mean, scale = (torch.tensor(config["scaling"][name]) for name in ("mean", "scale"))
        if not len(config["genes"]) == len(mean) == len(scale) == len(noise):
            raise ValueError("its genes and weights differ in number")
        return config, restore_network(config["architecture"], weights), Scaler(mean, scale, loadings, noise)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise UserError(f"{folder} is damaged ({error!r}). Copy it again, or export it again.") from error
