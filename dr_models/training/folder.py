"""A run's folder: its settings, split and checkpoints."""

import json
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from filelock import FileLock, Timeout

from dr_models.compendium.matrix import GeneScaling
from dr_models.compendium.splits import Part
from dr_models.compendium.survey import Survey
from dr_models.encoder import samples
from dr_models.errors import UserError
from dr_models.files import atomic, remove_drafts, write_json, write_table, write_text
from dr_models.networks.base import Network
from dr_models.networks.registry import restore_network
from dr_models.numerics.scaler import Scaler

RUNS = Path("checkpoints")
FORMAT_VERSION = 1


def single_values(details: dict[str, Any]) -> dict[str, Any]:
    """Those of a model's details that go into result.json and metrics.json."""
    return {name: value for name, value in details.items() if not isinstance(value, list)}


@dataclass(frozen=True)
class Checkpoint:
    """A dictionary of tensors and plain values, with Lightning's names where it has them."""

    content: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.content[key]

    def network(self) -> Network:
        weights = {name.removeprefix("network."): tensor for name, tensor in self["state_dict"].items()}
        return restore_network(self["architecture"], weights)

    def scaling(self) -> GeneScaling:
        return GeneScaling(self["genes"], Scaler(**self["scaler"]))


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def has_work(self) -> bool:
        """Whether anything would be lost by starting here again."""
        return any((self.path / name).exists() for name in ("best.ckpt", "last.ckpt", "encoder")) or any(
            self.path.glob("ica/*")
        )

    @property
    def is_sweep(self) -> bool:
        return any(self.path.glob("[0-9]*/config.yaml"))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes out, for as long as this one lives."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another process is training {self.path}. Wait for it, or choose another name."
            ) from None
        with lock:
            remove_drafts(self.path)
            yield

    def write_start(self, survey: Survey, parts: np.ndarray, seen: samples.TrainingSamples) -> None:
        split = survey.compendium.samples[["sample", "study", "patient"]]
        write_table(
            self.path / "split.tsv", split.assign(part=np.array([part.name.lower() for part in Part])[parts])
        )
        write_json(self.path / "data.json", survey.digests)
        with atomic(self.path / samples.FILE) as draft:
            draft.write_bytes(seen.to_bytes())

    def write_settings(self, settings: dict[str, Any]) -> None:
        write_text(self.path / "config.yaml", yaml.safe_dump(settings, sort_keys=False))

    def settings(self) -> dict[str, Any]:
        if self.is_sweep:
            raise UserError(
                f"{self.path} is a sweep. Give one of its trials, as listed in ranking.tsv there."
            )
        if not (self.path / "config.yaml").is_file():
            raise UserError(f"{self.path} is not a run: it has no config.yaml. Runs lie in {RUNS}/<name>.")
        return yaml.safe_load((self.path / "config.yaml").read_text(encoding="utf-8"))

    def parts(self, survey: Survey) -> np.ndarray:
        """The stored split, once it is sure that these are the data it was made for."""
        stored = json.loads((self.path / "data.json").read_bytes())
        if changed := [name for name, value in survey.digests.items() if stored[name] != value]:
            raise UserError(
                f"The data have changed: the {' and '.join(changed)} of {survey.compendium.path} differ from "
                f"those that {self.path} was trained on. Set data.path to that compendium."
            )
        names = pd.read_csv(self.path / "split.tsv", sep="\t", usecols=["part"])["part"]
        return names.map({part.name.lower(): part.value for part in Part}).to_numpy(np.int8)

    def save(self, which: str, content: dict[str, Any]) -> None:
        with atomic(self.path / f"{which}.ckpt") as draft, draft.open("wb") as file:
            try:
                torch.save({"format_version": FORMAT_VERSION, **content}, file)
            except RuntimeError as error:  # torch hides a full disk behind this
                raise error.__context__ or error from None

    def load(self, which: str) -> Checkpoint:
        path = self.path / f"{which}.ckpt"
        if not path.is_file():
            raise UserError(f"{self.path} has no {path.name} yet. Finish training it, with resume=true.")
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
            raise UserError(f"{path} is damaged or not a checkpoint of dr-models. Copy it again.") from error
        if (version := content.get("format_version", 0)) != FORMAT_VERSION:
            raise UserError(f"{path} has the format {version}, which is newer or foreign. Upgrade dr-models.")
        return Checkpoint(content)
