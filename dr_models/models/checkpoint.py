"""The checkpoint format: Lightning's, with the architecture, the scaling and the progress added."""

import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dr_models.compendium.matrix import GeneScaling
from dr_models.errors import UserError
from dr_models.models.ranger import BETAS, EPS
from dr_models.networks.base import Network
from dr_models.networks.registry import restore_network
from dr_models.numerics.scaler import Scaler
from dr_models.storage.disk import writing
from dr_models.storage.files import atomic

FORMAT_VERSION = 2


@dataclass(frozen=True)
class SavedModel:
    """A checkpoint's content, which is tensors and plain values."""

    content: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.content[key]

    def network(self) -> Network:
        weights = {
            k.removeprefix("network."): v for k, v in self["state_dict"].items() if k.startswith("network.")
        }
        return restore_network(self["architecture"], weights)

    def scaling(self) -> GeneScaling:
        return GeneScaling(self["genes"], Scaler(**self["scaler"]))


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with writing(path, "Then continue with resume=true."), atomic(path) as draft, draft.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch hides a full disk behind this
            raise error.__context__ or error from None


def read_checkpoint(path: Path) -> SavedModel:
    verify_checksums(path)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} holds more than tensors and plain values, so it is not loaded.") from error
    upgrade(content, path)
    return SavedModel(content)


def verify_checksums(path: object) -> None:
    """A checkpoint is a zip file with a CRC-32 of each part, but torch does not check them."""
    if not (isinstance(path, str | Path) and Path(path).is_file()):
        return  # Lightning also takes addresses and open files
    try:
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():
                raise zipfile.BadZipFile(f"{part} does not match its checksum")
    except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError) as error:
        raise UserError(f"{path} is damaged or not a checkpoint ({error}). Copy it again.") from error


def upgrade(content: dict[str, Any], source: object) -> None:
    """Bring a checkpoint of any released format to the present one, in place."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{source} has the format {version}, which is newer or foreign. Upgrade dr-models.")
    if version == 1:
        for optimizer in content.get("optimizer_states", []):
            for group in optimizer["param_groups"]:
                group.update(betas=BETAS, eps=EPS)
                for state in filter(None, map(optimizer["state"].get, group["params"])):
                    state.update(exp_avg=state.pop("mean"), exp_avg_sq=state.pop("square"))
        content.update(format_version=2, lr_schedulers=[], seed=None)
