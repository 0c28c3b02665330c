"""What a column's name says: whether it holds ids, describes genes, or holds a test's results."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from dr_models.data import hgnc
from dr_models.data.patients import is_patient_column
from dr_models.data.text import matching, name_key, words

# Column names, as `name_key` leaves them, that describe a row even if they hold numbers.
GENE_FIELD = re.compile(
    r"(gene|probe|probeset|transcript|feature|target|entrez|entrezgene|ensembl|ensemblgene|hugo|hgnc)s?"
    r"(id|name|symbol|title|length|type|biotype|chr|start|end|strand)?(\(s\))?|idref|identifier|symbol|chr|chrom"
    r"|chromosome|strand|start|end|width|(eff|effective|exon)?length|gccontent"
    r"|(start|end)(position|pos)|chromosomename|(percentage)?(gene)?gc(content|percent)|genelength\w*|basepairs"
    r"|exoncount|taxid|geneid\w+"
)
SAMPLE_FIELD = re.compile(r"(sample|patient|subject|donor|study)s?(id|name|type)?|cellid|geoaccession")
# These are annotations where the rows are samples, but may name a sample where they are genes.
TRAITS = (
    "label|class|group|condition|batch|age|sex|gender|time|status|event|tissue|diagnosis|treatment|replicate"
)
ARRAY_PROBE = r".+_[as]t|AFFX.*|ILMN_\d+|A_\d\d_P\d+"
GENE_ID = re.compile(
    ARRAY_PROBE + r"|ENS[A-Z]*[GT]\d+.*|[NX][MR]_\d+.*|FBgn\d+|AT\dG\d{5}"
    r"|(gene|probe)[-_ ]?\d+|C\d+orf\d+|\w+\dRik|GAPDH|ACTB|TP53|EGFR|MYC|A1BG|A2M|BRCA[12]"
    r"|(ZNF|SLC|RP[LS]|MRP[LS]|TMEM|CCDC|COL|CYP|KRT|RAB|DDX|USP|ATP|ABC[A-G]|NDUF[A-Z]|PSM[A-Z]|EIF|FAM"
    r"|LINC|LOC|HSP[A-Z]|KIF|TRIM|CXCL|CCL|MMP|MAPK|CDK|UBE|RNF|GPR)\d+[A-Z]*\d*",
    re.IGNORECASE,
)

# Results of DESeq2, edgeR and limma, summaries, and what array software adds to a signal.
_STATISTIC = (
    r"(?i)(^|[^a-z0-9])(base.?(mean.?|var)|log.?2?.?(fold.?change|fc|cpm)|lfc.?se|ave.?expr|mean"
    r"|average|dispersion|disp(geneest|fit|map)|max.?cooks|log10.?\(?p\w*|detection|abs.call|avg.nbeads"
    r"|bead.std(err|ev)|array.stdev|narrays|(min|max).signal)([^a-z0-9]|$)|^(ci\.[lr]|sd|fc|gc|total|weight)$"
    r"|fold.?change|(^|[_.])stat([_.][a-z]|$)"
)
_P_VALUE = r"(?i)p.?val|p.?adj|adj.?p|[qs].?val|fdr|det.?p|^p$"
# Short names that are a statistic only after one of these: a sample may well be called B.
_SHORT_STATISTICS = {"t": ("aveexpr",), "b": ("adjpval",), "f": ("aveexpr", "logcpm"), "lr": ("logcpm",)}


def is_trait(column: str) -> bool:
    return re.fullmatch(TRAITS, column.lower()) is not None


@cache
def is_annotation(column: str) -> bool:
    """Whether a column of this name holds no expression values, even if it holds numbers."""
    key = name_key(column)
    named = GENE_FIELD.fullmatch(key) or SAMPLE_FIELD.fullmatch(key)
    # A sample may be called Mouse or Individual.
    names_patients = is_patient_column(column) and (len(words(column)) > 1 or key.endswith("id"))
    return key in ("id", "name", "description") or bool(named) or names_patients


def is_gene_id(name: str) -> bool:
    return GENE_ID.fullmatch(name) is not None


def are_genes(ids: Sequence[str]) -> bool:
    """Whether these name genes or transcripts, and not metabolites or other features."""
    some = ids[:: len(ids) // 200 + 1]
    return 3 * sum(is_gene_id(name) or hgnc.is_symbol(name) for name in hgnc.symbols(some)) > len(some)


def find_statistics(columns: Sequence[str], values: np.ndarray) -> np.ndarray:
    """Which columns, of a table with a row for each gene, hold test statistics or quality figures."""
    found = matching(columns, _STATISTIC)
    if (named := matching(columns, _P_VALUE)).any():  # FDR_1 may be a first-degree relative
        found[named] |= ~((values[:1000, named] > 1).any(axis=0) & matching(columns, r"\d$")[named])
    if found.any():
        keys = list(map(name_key, columns))
        found |= [before in _SHORT_STATISTICS.get(key, ()) for before, key in pairwise(["", *keys])]
    return found
