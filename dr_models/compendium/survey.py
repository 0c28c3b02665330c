"""One pass over a compendium file, which checks it and gives fast access to its rows."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from dr_models.data.compendium import Compendium, open_compendium
from dr_models.data.fingerprints import N_SLOTS, fingerprint, first_copies
from dr_models.data.scale import looks_unlogged
from dr_models.errors import UserError
from dr_models.storage.cache import Cache, digest, load_arrays, save_arrays, save_blocks


@dataclass(frozen=True)
class Survey:
    """A compendium that has been read once: its values, and what identifies its samples."""

    compendium: Compendium
    values: np.ndarray  # memory-mapped log2; meaningless where not measured
    measured: np.ndarray | None  # packed bits; None if everything was
    fingerprints: np.ndarray
    first_copy: np.ndarray  # for each row, the first that is the same sample
    digests: dict[str, str]  # of the content, not of the file: they survive moving and repacking


def survey(path: Path, cache: Cache) -> Survey:
    compendium = open_compendium(path)
    if min(compendium.shape) < 2:
        raise UserError(f"{path} has {compendium.shape[0]} samples and {compendium.shape[1]} genes: too few.")
    status = path.stat()
    identity = (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    found = load_arrays(cache.folder("survey", identity, lambda folder: _scan(compendium, folder)))
    values = found["values"] if "values" in found else compendium.memory_map()
    assert values is not None
    studies = compendium.samples["study"].factorize()[0]  # a lone study goes by the name of its file
    digests = {
        "genes": digest(compendium.genes.tolist()),
        "samples": digest(compendium.samples[["sample", "patient"]].to_numpy().tolist(), studies),
        "expression values": digest(found["checksums"]),
    }
    return Survey(compendium, values, found.get("measured"), found["prints"], found["first_copy"], digests)


def _scan(compendium: Compendium, folder: Path) -> None:
    n_samples, n_genes = compendium.shape
    measured = np.empty((n_samples, -(-n_genes // 8)), np.uint8)
    checksums = np.empty(n_samples, np.uint32)
    prints = np.empty((n_samples, N_SLOTS), np.float16)
    genes = compendium.genes.tolist()
    fingerprint(np.empty((0, n_genes)), genes)  # picks its genes once, or every thread would

    def record(rows: slice, values: np.ndarray) -> np.ndarray:
        if (unlogged := looks_unlogged(values)).any():
            raise UserError(
                f"{compendium.path}: sample "
                f"{compendium.samples['sample'].iloc[rows][unlogged].iloc[0]} has values up to "
                f"{np.nanmax(values):.4g}, so it is not in log2 units. `dr-models prepare` converts "
                "counts and intensities."
            )
        measured[rows] = np.packbits(~np.isnan(values), axis=1)
        checksums[rows] = [zlib.crc32(row) for row in values]
        prints[rows] = fingerprint(values, genes)
        return values

    def blocks() -> Iterator[np.ndarray]:
        with tqdm(desc="Reading", total=n_samples, unit=" samples", disable=None, delay=1) as bar:
            for values in compendium.map_blocks(record):
                bar.update(len(values))
                yield values

    if compendium.memory_map() is None:  # chunks would make each random row cost milliseconds
        save_blocks(folder / "values.npy", compendium.shape, blocks())
    else:
        for _ in blocks():
            pass
    arrays: dict[str, np.ndarray] = {
        "checksums": checksums,
        "prints": prints,
        "first_copy": first_copies(prints),
    }
    if (np.bitwise_count(measured).sum(1) < n_genes).any():
        arrays["measured"] = measured
    save_arrays(folder, arrays)
