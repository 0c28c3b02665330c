"""A run's folder: its settings, split and checkpoints."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.compendium.splits import Part
from dr_models.compendium.survey import Survey
from dr_models.encoder import activity, samples
from dr_models.errors import UserError
from dr_models.models.checkpoint import SavedModel, read_checkpoint
from dr_models.storage.disk import checksum, writing
from dr_models.storage.files import as_plain_text, atomic, remove_drafts, write_json, write_table, write_text

RUNS = Path("checkpoints")
CURVES = "learning_curves.tsv"
_SETTINGS, _SPLIT, _DATA = "config.yaml", "split.tsv", "data.json"
_RUN_FILES = (
    _SETTINGS,
    _SPLIT,
    _DATA,
    samples.FILE,
    activity.FILE,
    "result.json",
    "metrics.json",
    "report.html",
    CURVES,
)
_SWEEP_FILES = ("multirun.yaml", "ranking.tsv", "optimization_results.yaml")
# What every config.yaml holds, and those who read it rely on.
_REQUIRED = {
    "": {"name", "seed", "init_from", "rank_by", "model", "data", "trainer"},
    "model": {"name"},
    "trainer": {"max_epochs"},
    "data": {"path", "split", "validation", "test", "seed", "exclude_studies"},
}


def training_samples(data: CompendiumDataModule) -> samples.TrainingSamples:
    rows = data.parts == Part.TRAINING
    return samples.TrainingSamples(
        data.survey.compendium.samples["sample"][rows].tolist(), data.survey.fingerprints[rows]
    )


def single_values(details: dict[str, Any]) -> dict[str, Any]:
    """Those of a model's details that go into result.json and metrics.json."""
    return {name: value for name, value in details.items() if not isinstance(value, list)}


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

    def check_free(self, resume: bool) -> None:
        """Refuse to train here if that would replace a run, or anything that is not a run's."""
        if self.is_sweep:
            raise UserError(f"{self.path} holds a sweep. Choose another name.")
        if outer := [path for path in self.path.parents[:-1] if (path / _SETTINGS).exists()]:
            raise UserError(f"{self.path} would lie inside the run {outer[0]}. Choose another name.")
        if self.has_work and not resume:
            raise UserError(
                f"{self.path} already exists. Choose another name, or continue it with resume=true."
            )
        if resume and not self.path.is_dir():
            raise UserError(
                f"There is no run {self.path} to resume. Check the name, or leave out resume=true."
            )
        if not self.has_work and not self._stored_settings():
            self._refuse_replacing(_RUN_FILES)

    def check_free_for_sweep(self, resume: bool) -> None:
        if self.has_work or (self.is_sweep and not resume):
            raise UserError(
                f"{self.path} already exists. Choose another name, or continue it with resume=true."
            )
        if not (self.is_sweep or any(self.path.glob("[0-9]*/trial.json")) or self._has_our_multirun()):
            self._refuse_replacing(_SWEEP_FILES)

    def _has_our_multirun(self) -> bool:
        """It is empty while another rank of this sweep writes it."""
        file = self.path / "multirun.yaml"
        return file.is_file() and (not (content := file.read_bytes()) or b"dr_models.cli" in content)

    def _refuse_replacing(self, names: tuple[str, ...]) -> None:
        for path in (self.path / name for name in names):
            if path.exists() or self.path.is_file():
                foreign = path if path.exists() else self.path
                raise UserError(
                    f"{foreign} is not from dr-models, and would be replaced. Choose another name."
                )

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

    def write_settings(self, settings: dict[str, Any]) -> None:
        with writing(self.path):
            write_text(self.path / _SETTINGS, yaml.safe_dump(settings, sort_keys=False))

    def settings(self) -> dict[str, Any]:
        if self.is_sweep:
            raise UserError(
                f"{self.path} is a sweep. Give one of its trials, as listed in ranking.tsv there."
            )
        if not (self.path / _SETTINGS).is_file():
            raise UserError(f"{self.path} is not a run: it has no {_SETTINGS}. Runs lie in {RUNS}/<name>.")
        if not (settings := self._stored_settings()):
            raise self._damaged(_SETTINGS)
        settings["data"].setdefault("quantiles", False)  # format 1 has no such step
        return settings

    def _stored_settings(self) -> dict[str, Any] | None:
        try:
            found = yaml.safe_load((self.path / _SETTINGS).read_bytes())
            is_whole = all(
                keys <= (found[group] if group else found).keys() for group, keys in _REQUIRED.items()
            )
        except (FileNotFoundError, NotADirectoryError, yaml.YAMLError, AttributeError, KeyError):
            return None
        return found if is_whole else None

    def write_split(self, survey: Survey, parts: np.ndarray, seen: samples.TrainingSamples) -> None:
        """split.tsv is for people, who sort and filter it; data.json has the split that counts."""
        names = np.array([part.name.lower() for part in Part])[parts]
        digits, content = "".join(map(str, parts)), seen.to_bytes()
        record = {
            "parts": digits,
            "checksums": {"parts": checksum(digits.encode()), samples.FILE: checksum(content)},
        }
        with writing(self.path):
            write_table(
                self.path / _SPLIT,
                survey.compendium.samples[["sample", "study", "patient"]].assign(part=names),
            )
            write_json(self.path / _DATA, survey.digests | record)
            with atomic(self.path / samples.FILE) as draft:
                draft.write_bytes(content)

    def training_samples(self) -> samples.TrainingSamples:
        """Those of this run, and of any that it started from."""
        file, expected = self.path / samples.FILE, self._record().get("checksums", {}).get(samples.FILE)
        if not file.is_file() or expected not in (None, checksum(file)):  # format 1 has no checksum
            raise self._damaged(samples.FILE)
        try:
            return samples.TrainingSamples.read(self.path)
        except (ValueError, SafetensorError) as error:
            raise self._damaged(samples.FILE) from error

    def _record(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            if isinstance(record := json.loads((self.path / _DATA).read_bytes()), dict):
                return record
        raise self._damaged(_DATA)

    def parts(self, survey: Survey) -> np.ndarray:
        """The stored split, once it is sure that these are the data it was made for."""
        stored = self._record()
        if not stored.keys() >= survey.digests.keys():
            raise self._damaged(_DATA)
        if changed := [name for name, value in survey.digests.items() if stored[name] != value]:
            raise UserError(
                f"The data have changed: the {' and '.join(changed)} of {survey.compendium.path} differ from "
                f"those that {self.path} was trained on. Set data.path to that compendium."
            )
        if stored.keys() == survey.digests.keys():
            return self._parts_of_format_1(survey)
        if checksum(str(stored.get("parts")).encode()) != stored.get("checksums", {}).get("parts"):
            raise self._damaged(_DATA)
        return np.array(list(stored["parts"]), np.int8)

    def _parts_of_format_1(self, survey: Survey) -> np.ndarray:
        """From split.tsv, which must list the compendium's samples in order."""
        try:
            table = pd.read_csv(self.path / _SPLIT, sep="\t", dtype=str, keep_default_na=False)
            if (
                table["sample"].tolist()
                != as_plain_text(survey.compendium.samples[["sample"]])["sample"].tolist()
            ):
                raise ValueError("other samples")
            return np.array([Part[name.upper()] for name in table["part"]], np.int8)
        except (OSError, ValueError, KeyError) as error:
            raise self._damaged(_SPLIT, "sorted, cut short or damaged") from error

    def _damaged(self, name: str, state: str = "absent or damaged") -> UserError:
        return UserError(f"{self.path / name} is {state}. Restore it from a copy, or train under a new name.")

    def checkpoint(self, which: str) -> Path:
        return self.path / f"{which}.ckpt"

    def load(self, which: str) -> SavedModel:
        if not (path := self.checkpoint(which)).is_file():
            raise UserError(f"{self.path} has no {path.name} yet. Finish training it, with resume=true.")
        return read_checkpoint(path)

    def evaluate_command(self) -> str:
        own = [f"model._target_={target}"] if (target := self.settings()["model"].get("_target_")) else []
        return shlex.join(["dr-models", "evaluate", f"run={self.path}", *own])
