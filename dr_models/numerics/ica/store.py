"""Saved steps of a job. Each file carries a key that says what it was computed from."""

import logging
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from dr_models.storage.disk import checksum, writing
from dr_models.storage.files import atomic

log = logging.getLogger(__name__)


def save_tensors(path: Path, tensors: dict[str, torch.Tensor], key: str) -> None:
    with writing(path), atomic(path) as draft:  # not save_file, which ignores the umask
        tensors = {name: part.cpu().contiguous() for name, part in tensors.items()}
        draft.write_bytes(save(tensors, {"key": key, "checksum": _checksum(tensors)}))


def load_tensors(path: Path, key: str) -> dict[str, torch.Tensor] | None:
    """What was saved under this key, or None if it has to be computed."""
    if not path.is_file():
        return None
    try:
        with safe_open(path, "pt") as file:
            stored = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if stored.get("key") != key:
            log.warning("%s comes from other data or settings, so it is computed again.", path)
            return None
        if stored.get("checksum") not in (None, _checksum(tensors)):  # the first release stored none
            raise SafetensorError("it does not match its checksum")
    except SafetensorError as error:
        log.warning("%s is damaged (%s), so it is computed again.", path, error)
        return None
    return tensors


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    return checksum(b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors)))
