"""The ids and fingerprints of a run's training samples. They stay in its folder; exports get a sketch."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from dr_models.data.accessions import accession
from dr_models.data.fingerprints import find_copies

FILE = "training_samples.safetensors"


@dataclass(frozen=True)
class TrainingSamples:
    ids: list[str]
    fingerprints: np.ndarray

    def contain(self, ids: Iterable[object], fingerprints: np.ndarray) -> np.ndarray:
        """For each sample, whether it is one of these, by its values or its public accession."""
        known = set(map(accession, self.ids)) - {None}
        by_id = np.array([accession(str(name)) in known for name in ids], bool)
        return by_id | (find_copies(fingerprints, self.fingerprints) >= 0)

    def __add__(self, other: "TrainingSamples") -> "TrainingSamples":
        return TrainingSamples(self.ids + other.ids, np.concatenate([self.fingerprints, other.fingerprints]))

    def to_bytes(self) -> bytes:
        return save({"fingerprints": np.ascontiguousarray(self.fingerprints)}, {"ids": json.dumps(self.ids)})

    @classmethod
    def read(cls, folder: Path) -> "TrainingSamples":
        with safe_open(folder / FILE, "numpy") as file:
            return cls(json.loads(file.metadata()["ids"]), file.get_tensor("fingerprints"))
