"""What RNA-seq quantifiers and array scanners write: which column is the expression, and which rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from dr_models.data.text import MISSING, Row, filled_width, is_number, matching, name_key

# Columns that measure expression, as `name_key` leaves their names, best first; and the scale of each.
MEASURES = {
    "expectedcount": "counts",  # RSEM
    "numreads": "counts",  # Salmon, Sailfish
    "estimatednumreads": "counts",
    "estcounts": "counts",  # kallisto
    "unstranded": "counts",  # STAR, GDC
    "rawcount": "counts",  # TCGA's RSEM
    "rawcounts": "counts",
    "readcount": "counts",
    "readcounts": "counts",
    "count": "counts",  # HTSeq
    "counts": "counts",
    "normalizedcount": "counts",
    "tpm": "auto",
    "cpm": "auto",
    "fpkm": "auto",
    "rpkm": "auto",
    "avgsignal": "auto",  # Illumina
    "signal": "auto",
    "value": "auto",  # GEO
}
# Columns that come with those and are never chosen.
_BY_PRODUCTS = re.compile(
    r"stranded(first|second)|(tpm|fpkm|fpkmuq)unstranded|scaledestimate|isopct|kpkm|estimatednumkmers|coverage"
    r"|posterior.*|pme(tpm|fpkm)|isopctfrom.*|(tpm|fpkm)(ci|conf|coefficient).*|medianlengthnormalized"
)
_MEASURE_WORDS = (
    r"(?:(?:expected|est|raw|read|normalized)[_. ]?)?counts?|tpm|cpm|fpkm|rpkm|(?:avg[_. ])?signal"
)
_SAMPLE_AND_MEASURE = [
    re.compile(rf"(?P<sample>.+?)[_. :-]+(?P<measure>{_MEASURE_WORDS})", re.IGNORECASE),
    re.compile(rf"(?P<measure>{_MEASURE_WORDS})[_. :-]+(?P<sample>.+)", re.IGNORECASE),
]
# HTSeq and STAR list the reads that belong to no gene among the genes.
_SUMMARY_ROWS = (
    r"^(__.*|X__.*|N_(unmapped|multimapping|noFeature|ambiguous)"
    r"|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)$"
)
_HEADING = re.compile(
    r"(?i)(genes?|probes?|feature|transcript|id|name|symbol|ensembl|entrez)(\D.*)?"
    r"|.*([_. ]ids?|symbol)|[vx]1?|"
)
_STRANDS = ["unstranded", "stranded_first", "stranded_second"]
_STRANDED = 0.8  # the share of the reads on one strand that shows a stranded library

# How the files' names end. Where a sample has several, the earlier is read.
ENDINGS = (
    r"(rsem\.)?genes\.results", r"(rsem\.)?genes\.normalized_results", r"quant\.genes\.sf", r"quant\.sf",
    r"(rsem\.)?isoforms\.results", r"abundance\.tsv", r"ReadsPerGene\.out\.tab",
    r"rna_seq\.(augmented_)?star_gene_counts\.tsv",
    r"(htseq[._-])?counts?(\.txt|\.tsv)?", r"htseq(\.txt|\.tsv)?",
)  # fmt: skip
_ENDING = re.compile(rf"(?:{'|'.join(ENDINGS)})$", re.IGNORECASE)


def summary_rows(ids: pd.Index) -> np.ndarray:
    """Which ids count reads that belong to no gene."""
    return matching(ids if ids.inferred_type == "string" else ids.astype(str), _SUMMARY_ROWS)


def file_ending(path: Path) -> str:
    """The end of the file's name that a quantifier gave it, or ""."""
    found = _ENDING.search(name := re.sub(r"(?i)\.gz$", "", path.name))
    is_in_a_word = found and found[0].lower().startswith("count") and name[: found.start()][-1:].isalnum()
    return found[0] if found and not is_in_a_word else ""


def preference(path: Path) -> int:
    """The place in ENDINGS of a file that has one."""
    return next(
        at for at, ending in enumerate(ENDINGS) if re.fullmatch(ending, file_ending(path), re.IGNORECASE)
    )


def sample_name(path: Path) -> str:
    """The file's name less the quantifier's ending, or its folder's where that is all: S1/quant.sf."""
    name, ending = re.sub(r"(?i)\.gz$", "", path.name), file_ending(path)
    stem = name.removesuffix(ending).rstrip("._-") if ending else Path(name).stem
    tool = re.match(r"(?i)(rsem|htseq)\.", name)
    return stem or (tool[1] if tool else path.absolute().parent.name)


def missing_header(rows: list[Row]) -> Row | None:
    """The header that STAR and HTSeq do not write, if these are the first rows of one of their files."""
    width = max(map(filled_width, rows[:5]), default=0)
    if (
        width == 4
        and any(row[:1] == ["N_noFeature"] for row in rows[:3])
        and is_number(rows[0][-1] or rows[0][1])
    ):
        return ["gene_id", *_STRANDS]
    if width not in (2, 3) or len(rows[0]) < width or _HEADING.fullmatch(rows[0][0]):
        return None
    gene, *names, value = rows[0][:width]
    # A header may name its one sample with a number, but then it starts with a word like gene, or nothing.
    is_genes_row = is_number(value) or value.lower() in MISSING or re.search(r"\d", gene)
    has_one_number = not any(is_number(row[1]) for row in rows[:5] if len(row) > 1) if names else True
    return [*["gene_id", "gene_name"][: width - 1], "value"] if is_genes_row and has_one_number else None


def is_one_sample(columns: list[str]) -> bool:
    """Whether these columns of numbers are measures of one sample, and not names of samples."""
    keys = list(map(name_key, columns))
    named = all(key in MEASURES or _BY_PRODUCTS.fullmatch(key) for key in keys)
    n_measures = len(MEASURES.keys() & keys)
    return n_measures >= (1 if named else 2) and len(set(keys)) == len(keys)


def best_column(columns: list[str], values: np.ndarray) -> tuple[int, str]:
    """The place and scale of the best measure in a one-sample file; `values` are those of its genes."""
    keys = list(map(name_key, columns))
    best = next(name for name in MEASURES if name in keys)
    if set(strands := list(map(name_key, _STRANDS))) <= set(keys):
        either, first, second = np.nansum(values[:, [keys.index(name) for name in strands]], axis=0)
        if max(first, second) > _STRANDED * max(first + second, either):
            return keys.index(strands[1 if first > second else 2]), "counts"
    return keys.index(best), MEASURES[best]


def one_measure(columns: list[str]) -> tuple[list[int], list[str]]:
    """The columns to read and their samples, where each sample may have several, as S1_count and S1_FPKM."""
    found: dict[str, dict[int, str]] = {}
    for at, name in enumerate(columns):
        if parts := next(filter(None, (pattern.fullmatch(name) for pattern in _SAMPLE_AND_MEASURE)), None):
            found.setdefault(name_key(parts["measure"]), {})[at] = parts["sample"]
    best = next((found[measure] for measure in MEASURES if measure in found), {})
    is_repeated = sum(not set(samples.values()).isdisjoint(best.values()) for samples in found.values()) > 1
    if is_repeated or "avgsignal" in found:
        return list(best), list(best.values())
    return list(range(len(columns))), columns
