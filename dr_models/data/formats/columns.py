"""Telling a table's genes and samples from what only describes them, mostly by name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from dr_models.data import hgnc
from dr_models.data.genes import gene_keys
from dr_models.data.patients import is_patient_column
from dr_models.data.text import matching, name_key

# Column names, as `name_key` leaves them, that describe a row even if they hold numbers.
GENE_FIELD = re.compile(
    r"(gene|probe|probeset|transcript|feature|target|entrez|entrezgene|ensembl|ensemblgene|hugo|hgnc)s?"
    r"(id|name|symbol|title|length|type|biotype|chr|start|end|strand)?(\(s\))?|idref|identifier|symbol|chr|chrom"
    r"|chromosome|reference|strand|start|end|width|(eff|effective|exon)?length|gccontent"
)
SAMPLE_FIELD = re.compile(r"(sample|study)s?(id|name|type)?|cellid|geoaccession")
# These are annotations where the rows are samples, but may name a sample where they are genes.
_TRAIT = re.compile(
    r"label|class|group|condition|batch|age|sex|gender|time|status|event|tissue|diagnosis|treatment|replicate"
)
# Any of these words marks what a clinic or a sequencing facility records.
_RECORD_WORDS = (
    rf"(?i)(^|[^a-z0-9])({_TRAIT.pattern}|respon(se|der)s?|outcome|survival|censor(ed)?|dead|death|alive"
    r"|relapse|recurrence|progression|os|dss|dfs|dfi|pfs|pfi|rfs|efs|dmfs|days?|weeks?|months?|years?|follow(up)?"
    r"|grade|stage|score|purity|bmi|weight|height|smok(er|ing)|dose|cohort|cluster|subtype|target|reads?|depth"
    r"|library|libsize|counts|rin|pmi|lane|plate|pct|percent|fraction|tmb|timepoint)([^a-z0-9]|$)"
)
ARRAY_PROBE = r".+_[as]t|AFFX.*|ILMN_\d+|A_\d\d_P\d+"
GENE_ID = re.compile(
    ARRAY_PROBE + r"|ENS[A-Z]*[GT]\d+.*|[NX][MR]_\d+.*|FBgn\d+|AT\dG\d{5}"
    r"|(gene|probe)[-_ ]?\d+|C\d+orf\d+|\w+\dRik|GAPDH|ACTB|TP53|EGFR|MYC|A1BG|A2M|BRCA[12]"
    r"|(ZNF|SLC|RP[LS]|MRP[LS]|TMEM|CCDC|COL|CYP|KRT|RAB|DDX|USP|ATP|ABC[A-G]|NDUF[A-Z]|PSM[A-Z]|EIF|FAM"
    r"|LINC|LOC|HSP[A-Z]|KIF|TRIM|CXCL|CCL|MMP|MAPK|CDK|UBE|RNF|GPR)\d+[A-Z]*\d*",
    re.IGNORECASE,
)
# Genes without a symbol: clones such as AC012345.1 and RP11-34P13.7, numbered loci, and small RNAs.
_UNNAMED_GENE = re.compile(
    r"[^a-z]*(\d{3}|\d[.-]\d)[^a-z]*|.*(RNA|_SRP|Rik)|(U\d|SNO|sno|Gm\d|hsa-|mt-).*|\d+-\w+"
)
_DEEPEST_EDGE = 500  # annotations before or after the genes

# Results of DESeq2, edgeR and limma, and what Illumina's and Affymetrix's software puts beside a signal.
_STATISTIC = re.compile(
    r"(^|[^a-z0-9])(base.?mean.?|log.?2?.?(fold.?change|fc|cpm)|fold.?change|lfc.?se|ave.?expr|p.?val(ue)?s?"
    r"|p.?adj(ust(ed)?)?|adj.?p(.?val(ue)?)?|[qs].?val(ue)?|fdr|detection(.?p(.?val(ue)?)?)?|abs.call|avg.nbeads"
    r"|bead.std(err|ev)|array.stdev|narrays|(min|max).signal)([^a-z0-9]|$)",
    re.IGNORECASE,
)
# Short names that are a statistic only after one of these: a sample may well be called B.
_SHORT_STATISTICS = {"t": ("aveexpr",), "b": ("adjpval",), "f": ("aveexpr", "logcpm"), "lr": ("logcpm",)}


def is_trait(column: str) -> bool:
    return _TRAIT.fullmatch(column.lower()) is not None


def is_annotation(column: str) -> bool:
    """Whether a column of this name holds no expression values, even if it holds numbers."""
    return _is_annotation_key(name_key(column))


@cache
def _is_annotation_key(key: str) -> bool:
    named = GENE_FIELD.fullmatch(key) or SAMPLE_FIELD.fullmatch(key) or is_patient_column(key)
    return key in ("id", "name", "description") or bool(named)


def is_gene_id(name: str) -> bool:
    return GENE_ID.fullmatch(name) is not None


def are_genes(ids: Sequence[str]) -> bool:
    """Whether these name genes or transcripts, and not metabolites or other features."""
    some = ids[:: len(ids) // 200 + 1]
    return 3 * sum(is_gene_id(name) or hgnc.is_symbol(name) for name in hgnc.symbols(some)) > len(some)


def find_statistics(columns: Sequence[str]) -> np.ndarray:
    """Which columns, of a table with a row for each gene, hold test statistics or quality figures."""
    found = matching(columns, f"(?i){_STATISTIC.pattern}")
    if found.any():
        keys = list(map(name_key, columns))
        found |= [before in _SHORT_STATISTICS.get(key, ()) for before, key in pairwise(["", *keys])]
        found |= matching(columns, r"(?i)(^|[_.])stat([_.]|$)")
    return found


def find_annotations(
    names: np.ndarray, values: np.ndarray, named: Collection[str], known_genes: Collection[str]
) -> np.ndarray:
    """Which of these features, the columns of `values`, describe the samples and are no measurements.

    They are those that the caller has `named`, and those that are no genes and either have a word like
    age or reads in their name, stand before or after the genes, or hold whole numbers among fractions.
    """
    keys = {name_key(name) for name in named}
    wanted = "|".join(r"[\s_.#-]*".join(["", *map(re.escape, key), ""]) for key in keys)
    asked_for = matching(names, f"(?i)^({wanted})$") if keys else np.zeros(len(names), bool)
    found = asked_for.copy()
    features = _Features(names, known_genes)
    for at in np.flatnonzero(matching(names, _RECORD_WORDS)).tolist():
        found[at] |= features.is_record(names[at])
    for edge in (range(len(names)), range(len(names) - 1, -1, -1)):
        for at in edge[:_DEEPEST_EDGE]:
            if not found[at] and not features.is_stranger(names[at], values[:, at], values):
                break
            found[at] = True
    # A table of nothing but such columns, as of clinical scores, is taken as it is.
    return asked_for if found.all() else found


class _Features:
    """What most of a table's features look like."""

    def __init__(self, names: np.ndarray, known_genes: Collection[str]) -> None:
        self._known = known_genes
        self._some = names[:: len(names) // 100 + 1].tolist()
        stems = Counter(map(_stem, self._some))
        self._stems = {
            stem for stem, count in stems.items() if stem is not None and 5 * count > len(self._some)
        }
        self._in_capitals = sum(name.isupper() for name in self._some) > 0.9 * len(self._some)

    def is_record(self, name: str) -> bool:
        """For a name with a clinical word in it: OS and RIN are aliases of genes too, but seldom meant so."""
        is_id = (
            _stem(name) in self._stems
            or is_gene_id(name)
            or "|" in name
            or name.startswith(("Y_RNA", "Y.RNA"))
        )
        return is_trait(name) or not (is_id or hgnc.is_symbol(name) or self._is_fly_like(name))

    def is_stranger(self, name: str, column: np.ndarray, values: np.ndarray) -> bool:
        if _stem(name) in self._stems or self._is_gene(name) or _UNNAMED_GENE.fullmatch(name):
            return False
        if 2 * sum(map(self._is_gene, self._some)) > len(self._some):
            return True
        some = values[:50, :: values.shape[1] // 100 + 1]
        return bool(np.nanmax(column % 1, initial=0) == 0 < np.ptp(np.nan_to_num(column))) and bool(
            (some % 1 > 0).mean() > 0.8
        )

    def _is_gene(self, name: str) -> bool:
        if self._in_capitals and name.islower() and name.isalnum():  # kras beside KRAS is its mutation
            return False
        if _stem(name) in ("G", "g") or is_gene_id(name) or gene_keys([name])[0] in self._known:
            return True
        return hgnc.is_symbol(name) or (hgnc.names_a_gene(name) and not self._is_marker(name))

    def _is_marker(self, name: str) -> bool:
        """HER2 and Ki67 name genes, but beside current symbols they are a pathologist's scores."""
        return name.upper() in (
            "ER",
            "PR",
            "HER2",
            "KI67",
            "PSA",
            "CEA",
            "MSI",
            "LDH",
            "PD-L1",
            "PDL1",
            "T",
            "N",
        )

    def _is_fly_like(self, name: str) -> bool:
        """Among the fly's genes are os and rin."""
        return name in ("os", "rin") and any(re.fullmatch(r"CG\d+", other) for other in self._some)


def _stem(name: str) -> str | None:
    """What numbered features share: "M" of M12."""
    stem = name.rstrip("0123456789")
    return stem if stem != name else None
