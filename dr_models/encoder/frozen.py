"""An exported encoder, ready to use. It needs torch only for a network, and never Lightning or Hydra."""

import hashlib
import logging
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from dr_models.data.coverage import check_coverage, genes_needed
from dr_models.data.fingerprints import fingerprint
from dr_models.data.genes import align_genes
from dr_models.encoder.folder import CONFIG, WEIGHTS, find_encoder, read_encoder
from dr_models.encoder.linear import LinearMaps
from dr_models.encoder.sketch import Sketch
from dr_models.encoder.value_range import ValueRange
from dr_models.errors import UserError, examples
from dr_models.numerics.quantiles import to_reference

log = logging.getLogger(__name__)

_BLOCK_ROWS = 1024


class FrozenEncoder:
    """Computes in double precision, so that not even rounding ties a row's result to the other rows."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = find_encoder(folder)
        self.config, self.maps, self.scaling = read_encoder(self.folder)
        self.name: str = self.config["name"]
        self.genes: list[str] = self.config["genes"]
        self.probes: dict[str, str] = self.config["probes"]
        self.latent_names = self.maps.latent_names
        self.labels: dict[str, str] = self.config.get("labels", {})  # only a built-in encoder has them
        self.mean, self.scale, self.reference = self.scaling.mean, self.scaling.scale, self.scaling.reference
        self.value_range = ValueRange(**self.config["value_range"])

    @cached_property
    def digest(self) -> str:
        """A hash of everything that the latents depend on."""
        with (self.folder / WEIGHTS).open("rb") as weights:
            hashed = hashlib.file_digest(weights, "sha256")
        hashed.update((self.folder / CONFIG).read_bytes())
        return hashed.hexdigest()

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """The latents of log2 expression, samples x genes; genes may be in any order, and some missing."""
        return _by_blocks(lambda rows: self.maps.encode(self.scaling.standardise(rows)), self.align(frame))

    def decode(self, latents: np.ndarray) -> np.ndarray:
        """Log2 expression, in the order of `genes`."""
        if latents.ndim != 2 or latents.shape[1] != len(self.latent_names):
            raise UserError(
                f"Give samples x {len(self.latent_names)} latents, not the shape {latents.shape}."
            )
        return _by_blocks(lambda rows: self.scaling.restore(self.maps.decode(rows)), latents)

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> pd.DataFrame:
        """New profiles in log2 units, decoded from the prior."""
        profiles = (
            None if isinstance(self.maps, LinearMaps) else self.maps.generate(n, np.random.default_rng(seed))
        )
        if profiles is None:
            raise UserError(
                f"{self.name} is a {self.config['model']} encoder. Only an avae generates profiles."
            )
        return pd.DataFrame(
            self.scaling.restore(profiles), [f"generated{row + 1}" for row in range(n)], self.genes
        )

    def seen(self, frame: pd.DataFrame) -> np.ndarray:
        """For each sample, whether the encoder was trained on it, under whichever name."""
        return self._training_samples.contain(
            frame.index, fingerprint(align_genes(frame, self.genes), self.genes)
        )

    def align(self, frame: pd.DataFrame) -> np.ndarray:
        """The values of `genes`, NaN where missing, checked and brought to the training scale."""
        if not len(frame):
            raise UserError("There are no samples to encode.")
        values = align_genes(frame, self.genes)
        if (infinite := np.isinf(values).any(1)).any():
            raise UserError(
                f"The samples {examples(frame.index[infinite])} have infinite values. "
                "If they are logs of zero, take log2(x + 1) instead."
            )
        measured = ~np.isnan(values)
        check_coverage(measured.any(0), self.genes, frame.columns)
        coverage = measured.mean(1)
        if (sparse := measured.sum(1) < (needed := genes_needed(len(self.genes)))).any():
            raise UserError(
                f"The samples {examples(frame.index[sparse])} have values for fewer than {needed} "
                f"of the encoder's genes (as few as {coverage.min():.0%}). Leave them out."
            )
        if self.reference is None:
            self.value_range.check(values, self.mean, frame)
        else:
            values = to_reference(values, self.reference)
            self.value_range.check_order(values, self.mean, frame)
        if coverage.min() < 1:
            log.log(
                logging.INFO if coverage.min() > 0.95 else logging.WARNING,
                "The data cover %.1f%% of the %d genes of %s; the rest are filled in from these.",
                *(100 * coverage.mean(), len(self.genes), self.name),
            )
        return values

    @cached_property
    def _training_samples(self) -> Sketch:
        return Sketch.read(self.folder)


def as_frozen(encoder: Any) -> FrozenEncoder:
    """From a folder, a built-in encoder's name, or what `load_encoder` returns."""
    return (
        FrozenEncoder(encoder) if isinstance(encoder, str | PathLike) else getattr(encoder, "frozen", encoder)
    )


def _by_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    blocks = (rows[start : start + _BLOCK_ROWS] for start in range(0, max(len(rows), 1), _BLOCK_ROWS))
    return np.concatenate([function(np.array(b, np.float64, order="C")) for b in blocks])
