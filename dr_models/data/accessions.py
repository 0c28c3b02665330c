"""The ids that name one sample or patient the world over. Many studies have a "sample_1"."""

import re
from os import PathLike
from pathlib import Path

_ACCESSION = re.compile(
    r"(?:GSM\d+|[SED]R[RXS]\d+|TCGA[-.]\w\w[-.]\w{4}[-.]\d\d|GTEX[-.]\w+[-.]\d+)", re.IGNORECASE
)
SERIES = re.compile(r"GSE\d+(-GPL\d+)?")
_BARCODE = re.compile(
    r"(?:TCGA[-._][A-Z0-9]{2}[-._](?:A[A-Z0-9]{3}|(?=[A-Z]*\d)[A-Z0-9]{4})|TARGET[-._]\d\d[-._][A-Z0-9]{6}"
    r"|GTEX[-._](?:(?=[A-Z]*\d)[A-Z0-9]{3,5}|(?-i:[A-Z]{4})(?=[-._]\d{4}|$)))(?![A-Z0-9])",
    re.IGNORECASE,
)


def series_accession(source: object) -> str | None:
    """GSE55235 or GSE55235-GPL96, if a study is given so and no file has that name."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if not isinstance(source, str | PathLike) or not SERIES.fullmatch(name := str(source).strip().upper()):
        return None
    is_fetched = any(Path(source).glob("*_series_matrix.txt.gz"))  # as by `fetch -o GSE55235`
    return name if is_fetched or not Path(source).exists() else None


def accession(sample: str) -> str | None:
    """Also of an id that `prepare` has put its study in front of."""
    found = _ACCESSION.match(sample.rpartition(":")[2])
    return found[0].upper().replace(".", "-") if found else None


def barcode_patient(name: str) -> str | None:
    """The patient that a TCGA, TARGET or GTEx barcode names: TCGA-A1-A0SB for TCGA.A1.A0SB.01A."""
    found = _BARCODE.search(name)
    return re.sub(r"[._]", "-", found[0].upper()) if found else None
