"""Rebuild dr_models/data/hgnc.parquet from HGNC's table of human genes (genenames.org, CC0).

    python scripts/build_gene_table.py hgnc.tsv.gz

The input is HGNC's custom download, with at least the columns that are named below.
"""

import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TARGET = Path(__file__).parents[1] / "dr_models" / "data" / "hgnc.parquet"
COLUMNS = {
    "Approved symbol": "symbol",
    "NCBI Gene ID(supplied by NCBI)": "entrez",
    "Ensembl gene ID": "ensembl",
    "Previous symbols": "previous",
    "Alias symbols": "aliases",
}


def build(source: Path, target: Path = TARGET) -> None:
    genes = pd.read_csv(source, sep="\t", dtype=str, keep_default_na=False)
    genes = genes[genes["Status"] == "Approved"].rename(columns=COLUMNS).sort_values("symbol")
    table = pa.table({name: pa.array(genes[name].tolist(), pa.string()) for name in COLUMNS.values()})
    pq.write_table(table, target, compression="zstd", compression_level=19, use_dictionary=False)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
