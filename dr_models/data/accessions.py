"""The ids that name one sample or patient the world over. Many studies have a "sample_1"."""

import re

_ACCESSION = re.compile(
    r"(?:GSM\d+|[SED]R[RXS]\d+|TCGA[-.]\w\w[-.]\w{4}[-.]\d\d|GTEX[-.]\w+[-.]\d+)", re.IGNORECASE
)
_BARCODE = re.compile(
    r"(?:TCGA[-._][A-Z0-9]{2}[-._](?:A[A-Z0-9]{3}|(?=[A-Z]*\d)[A-Z0-9]{4})|TARGET[-._]\d\d[-._][A-Z0-9]{6}"
    r"|GTEX[-._](?:(?=[A-Z]*\d)[A-Z0-9]{3,5}|(?-i:[A-Z]{4})(?=[-._]\d{4}|$)))(?![A-Z0-9])",
    re.IGNORECASE,
)


def accession(sample: str) -> str | None:
    """Also of an id that `prepare` has put its study in front of."""
    found = _ACCESSION.match(sample.rpartition(":")[2])
    return found[0].upper().replace(".", "-") if found else None


def barcode_patient(name: str) -> str | None:
    """The patient that a TCGA, TARGET or GTEx barcode names: TCGA-A1-A0SB for TCGA.A1.A0SB.01A."""
    found = _BARCODE.search(name)
    return re.sub(r"[._]", "-", found[0].upper()) if found else None
