"""The ids that name one sample the world over. Many studies have a "sample_1"."""

import re

_ACCESSION = re.compile(
    r"(?:GSM\d+|[SED]R[RXS]\d+|TCGA[-.]\w\w[-.]\w{4}[-.]\d\d|GTEX[-.]\w+[-.]\d+)", re.IGNORECASE
)


def accession(sample: str) -> str | None:
    """Also of an id that `prepare` has put its study in front of."""
    found = _ACCESSION.match(sample.rpartition(":")[2])
    return found[0].upper().replace(".", "-") if found else None
