import numpy as np
import pandas as pd
import pytest

from dr_models.data import hgnc


@pytest.fixture(scope="session")
def human():
    """3,000 human genes with all their ids."""
    table = pd.read_parquet(hgnc._TABLE).astype(object)
    table = table[(table["entrez"] != "") & (table["ensembl"] != "") & ~table["symbol"].str.contains("orf|-")]
    return table.sample(3000, random_state=0).sort_values("symbol").reset_index(drop=True)


@pytest.fixture
def counts(human):
    """Simulated reads, samples x genes."""
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 2.5, len(human)) * rng.lognormal(0, 0.3, (6, len(human)))
    return pd.DataFrame(rng.poisson(means), [f"S{n}" for n in range(6)], human["symbol"].tolist())


@pytest.fixture
def log2_cpm():
    return lambda counts: np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1)


@pytest.fixture
def write(tmp_path):
    """Save text, or samples x genes with the genes in rows."""

    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else content.T.to_csv(sep="\t", index_label="gene")
        path.write_bytes(text.encode())
        return path

    return save
