"""Saved steps of a job. Each file carries a key that says what it was computed from."""

import logging
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from dr_models.files import atomic

log = logging.getLogger(__name__)


def save_tensors(path: Path, tensors: dict[str, torch.Tensor], key: str) -> None:
    with atomic(path) as draft:  # not save_file, which ignores the umask
        draft.write_bytes(
            save({name: part.cpu().contiguous() for name, part in tensors.items()}, {"key": key})
        )


def load_tensors(path: Path, key: str) -> dict[str, torch.Tensor] | None:
    """What was saved under this key, or None if it has to be computed."""
    if not path.is_file():
        return None
    try:
        with safe_open(path, "pt") as file:
            if file.metadata() == {"key": key}:
                return {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        log.warning("%s comes from other data or settings, so it is computed again.", path)
    except SafetensorError as error:
        log.warning("%s is damaged (%s), so it is computed again.", path, error)
    return None
