"""A series' files in GEO's tree, and their copies in the user's cache."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock
from platformdirs import user_cache_path

from dr_models.data.annotations import SAMPLES_SUFFIX, study_id
from dr_models.data.formats.geo import describe_series
from dr_models.data.probes import read_probe_map
from dr_models.errors import UserError
from dr_models.storage.files import atomic, write_table

log = logging.getLogger(__name__)

_MATRIX = "_series_matrix.txt.gz"


@dataclass(frozen=True)
class Fetched:
    """One platform's part of a series."""

    name: str  # an accession that gives just this
    expression: Path
    probes: Path | None = None
    samples: Path | None = None  # for counts; a series matrix has its own annotations

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.expression, self.probes, self.samples) if path]


def fetch_one(accession: str) -> Fetched:
    """The study that an accession names. Platforms are never mixed, since they differ as batches do."""
    parts = _parts(accession)
    if len(parts) > 1:
        listed = ", ".join(f"{name} ({len(samples)} samples)" for name, (_, samples) in parts.items())
        raise UserError(f"{accession} has several platforms. Give one of {listed}.")
    return _completed(*parts.popitem())


def fetch_all(accession: str) -> list[Fetched]:
    """Every platform's part that can be had."""
    fetched, errors = [], []
    for name, part in _parts(accession).items():
        try:
            fetched.append(_completed(name, part))
        except _NoValues as error:
            errors.append(error)
    if not fetched:
        raise errors[0]
    for each in errors:
        log.warning("%s", each)
    return fetched


class _NoValues(UserError):
    pass


_Part = tuple[Path | None, pd.DataFrame]  # a series matrix with values, if there is one; and its samples


def _parts(accession: str) -> dict[str, _Part]:
    series, _, platform = accession.partition("-")
    parts: dict[str, _Part] = {}
    for path in _matrices(series):
        samples, has_values = describe_series(path)
        parts[f"{series}-{_platform(samples)}"] = path if has_values else None, samples
    if platform and accession not in parts:
        raise UserError(f"{series} has no platform {platform}. Give {' or '.join(parts)}.")
    if platform or len(parts) == 1:
        return {accession: parts[accession] if platform else parts.popitem()[1]}
    if not any(matrix for matrix, _ in parts.values()):  # NCBI counts the reads of all sequencers alike
        return {series: (None, pd.concat([samples for _, samples in parts.values()]).fillna(""))}
    return parts


def _completed(name: str, part: _Part) -> Fetched:
    matrix, samples = part
    return Fetched(name, matrix, _annotation(_platform(samples))) if matrix else _counts(name, samples)


def _platform(samples: pd.DataFrame) -> str:
    return next((name for name in samples.get("platform_id", []) if re.fullmatch(r"GPL\d+", name)), "")


def _matrices(series: str) -> list[Path]:
    """The folder appears only once it has them all, so a series that is there needs no network."""
    folder = _cache() / series
    with FileLock(folder.with_suffix(".lock")):
        if not any(folder.glob(f"*{_MATRIX}")):
            with atomic(folder) as draft:
                _download_matrices(series, draft)
    return sorted(folder.glob(f"*{_MATRIX}"))


def _download_matrices(series: str, folder: Path) -> None:
    from dr_models.data.fetch.download import FILE_TREE, Absent, download, read_page

    log.info("Fetching %s from GEO.", series)
    place = f"series/{_in_tree(series)}/matrix/"
    with suppress(Absent):
        return download(FILE_TREE, f"{place}{series}{_MATRIX}", folder / f"{series}{_MATRIX}")
    names = []
    with suppress(Absent):
        names = sorted(set(re.findall(rf"{series}-GPL\d+{re.escape(_MATRIX)}", read_page(place))))
    if not names:
        raise UserError(
            f"GEO has no series matrix for {series}. Check the accession; the series may not be public yet."
        )
    for name in names:
        download(FILE_TREE, place + name, folder / name)


def _annotation(platform: str) -> Path | None:
    """NCBI's own, which is kept up to date, or else the submitter's."""
    choices = {f"annot/{platform}.annot.gz": None, f"soft/{platform}_family.soft.gz": b"!platform_table_end"}
    paths = [_cache() / "platforms" / Path(place).name for place in choices]
    if platform and not any(path.exists() for path in paths):
        from dr_models.data.fetch.download import FILE_TREE, Absent, download

        for path, (place, last_line) in zip(paths, choices.items(), strict=True):
            with suppress(Absent):
                download(FILE_TREE, f"platforms/{_in_tree(platform)}/{place}", path, last_line)
                break
    for path in filter(Path.exists, paths):
        with suppress(UserError):
            read_probe_map(path)  # which refuses a table without symbols
            return path
    log.warning(
        "GEO has no table of gene symbols for the platform %s. Unless the series' ids are genes, "
        "give --probes a table of two columns: id and gene.",
        platform,
    )
    return None


def _counts(name: str, samples: pd.DataFrame) -> Fetched:
    series = name.partition("-")[0]
    counts = _cache() / series / f"{series}_raw_counts_GRCh38.p13_NCBI.tsv.gz"
    if not counts.exists():
        from dr_models.data.fetch.download import WEB_SITE, Absent, download

        try:
            download(
                WEB_SITE, f"download/?type=rnaseq_counts&acc={series}&format=file&file={counts.name}", counts
            )
        except Absent as error:
            raise _NoValues(
                f"{name} has no values in its series matrix, and NCBI has no counts for it, which it makes "
                "only for human RNA-seq. Take the counts from the supplementary files on its GEO page."
            ) from error
    if name != series:  # only this platform's samples
        whole, counts = counts, counts.with_name(f"{name}_raw_counts.tsv.gz")
        if not counts.exists():
            table = pd.read_csv(whole, sep="\t", index_col=0)
            if not len(own := table.columns.intersection(samples.index)):
                raise _NoValues(f"{name} has no values in its series matrix, and none in NCBI's counts.")
            write_table(counts, table[own].reset_index())
    if not (described := counts.with_name(study_id(counts) + SAMPLES_SUFFIX)).exists():
        write_table(described, samples.reset_index(names="sample"))
    return Fetched(name, counts, samples=described)


def _in_tree(accession: str) -> str:
    """GSE55nnn/GSE55235: GEO has a folder for each thousand."""
    return f"{re.sub(r'[0-9]{1,3}$', 'nnn', accession)}/{accession}"


def _cache() -> Path:
    folder = Path(os.environ.get("DR_MODELS_GEO_CACHE") or user_cache_path("dr-models", appauthor=False))
    (folder := folder.expanduser()).mkdir(parents=True, exist_ok=True)
    return folder
