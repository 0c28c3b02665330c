"""Recognising a model's training samples in a study, without keeping their values or private ids.

The sketch holds each value of a sample's fingerprint modulo 1/8 of a log2 unit, in 3 bits. That is the part
of a value which is noise: it is the same in a copy, and says nothing of how high the gene was. A hash of the
whole fingerprint finds exact copies of samples that are too coarse or too short for that.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from dr_models.data.accessions import accession
from dr_models.encoder.samples import FILE, TrainingSamples

_STEP, _N_LEVELS = 1 / 64, 8
_MISSING = 128
_CHANCE = 3 / _N_LEVELS  # that two unrelated remainders are at most one level apart
_LOG_ODDS = 14  # against a false match for each sample that is looked for: about one in a million
_RIVAL = 5  # the rank of the match that shows how well distinct samples agree
_LEAST_GENES = 5


@dataclass(frozen=True)
class Sketch:
    accessions: list[str]  # of the samples that have one, sorted
    remainders: np.ndarray  # slots x samples, in no order that means anything
    hashes: np.ndarray  # sorted

    @classmethod
    def of(cls, samples: TrainingSamples) -> "Sketch":
        prints = samples.fingerprints.astype(np.float32)
        # The remainder of a silent gene would show that it is silent, and so a sample's sex, say.
        rng = np.random.default_rng(zlib.crc32(prints.tobytes()))
        noise = rng.integers(_N_LEVELS, size=prints.shape, dtype=np.uint8)
        remainders = np.where(
            np.isnan(prints), _MISSING, np.where(_is_expressed(prints), _remainders(prints), noise)
        )
        accessions = sorted(set(filter(None, map(accession, samples.ids))))
        return cls(
            accessions,
            np.ascontiguousarray(rng.permutation(remainders.astype(np.uint8)).T),
            np.sort(_hashes(prints)),
        )

    @classmethod
    def read(cls, folder: Path) -> "Sketch":
        """Folders of format 1 hold the fingerprints themselves, which are sketched here."""
        with safe_open(folder / FILE, "numpy") as file:
            if "accessions" in file.metadata():
                return cls(
                    json.loads(file.metadata()["accessions"]), *map(file.get_tensor, ("remainders", "hashes"))
                )
        return cls.of(TrainingSamples.read(folder))

    def to_bytes(self) -> bytes:
        return save(
            {"remainders": self.remainders, "hashes": self.hashes},
            {"accessions": json.dumps(self.accessions)},
        )

    def __len__(self) -> int:
        return self.remainders.shape[1]

    def contain(self, ids: Iterable[object], fingerprints: np.ndarray) -> np.ndarray:
        """For each sample, whether it is one of these, by its values or its public accession."""
        known, prints = set(self.accessions), fingerprints.astype(np.float32)
        is_expressed = _is_expressed(prints)
        found = np.isin(_hashes(prints), self.hashes) & (is_expressed.sum(axis=1) >= _LEAST_GENES)
        found |= np.array([accession(str(name)) in known for name in ids], bool)
        for row in np.flatnonzero(~found):
            found[row] = self._has(prints[row], is_expressed[row])
        return found

    def _has(self, values: np.ndarray, is_expressed: np.ndarray) -> bool:
        """Compare the steps from each gene to the next higher one, which no smooth change of scale moves."""
        slots = np.flatnonzero(is_expressed)
        slots = slots[np.argsort(values[slots], kind="stable")]
        own = _remainders(values[slots])
        if len(set(own)) < _N_LEVELS / 2:  # whole numbers, say
            return False
        stored = self.remainders[slots]
        apart = np.diff(stored - own[:, None], axis=0) & (_N_LEVELS - 1)
        usable = (stored[1:] | stored[:-1]) < _MISSING
        n_steps, n_equal, n_near = (
            hits.sum(axis=0, dtype=np.uint8).astype(float)
            for hits in (usable, usable & (apart == 0), usable & (((apart + 1) & (_N_LEVELS - 1)) <= 2))
        )
        # Chernoff's bound on so many agreements by chance; a copy that nothing has changed agrees exactly.
        evidence = np.maximum(_surprise(n_near, n_steps, _CHANCE), _surprise(n_equal, n_steps, 1 / _N_LEVELS))
        needed = np.log(len(self)) + _LOG_ODDS
        # Among nearly noiseless samples, many agree far better than chance. A copy must stand out from them.
        rival = np.partition(evidence, -_RIVAL)[-_RIVAL] if len(self) >= 2 * _RIVAL else 0
        return bool(evidence.max() > max(needed, 3 * rival))


def _hashes(prints: np.ndarray) -> np.ndarray:
    rows = np.nan_to_num(prints, nan=np.inf) + np.float32(0)  # one form for NaN, and for zero
    return np.array([int.from_bytes(hashlib.sha256(row.tobytes()).digest()[:8]) for row in rows], np.uint64)


def _remainders(values: np.ndarray) -> np.ndarray:
    return (np.floor(np.nan_to_num(values) / _STEP) % _N_LEVELS).astype(np.uint8)


def _is_expressed(prints: np.ndarray) -> np.ndarray:
    """Which values lie well above their sample's lowest."""
    floor, top = (extreme.reduce(prints, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return prints > floor + (top - floor) / 10


def _surprise(hits: np.ndarray, tries: np.ndarray, chance: float) -> np.ndarray:
    share = np.clip(hits / np.maximum(tries, 1), chance, 1 - 1e-9)
    return tries * (share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))
