import numpy as np
import pandas as pd
import pytest

from dr_models.phenotype.studies import LabelledStudy


@pytest.fixture(scope="session")
def make_study():
    """A simulated study in which the first five genes are raised by `effect` in the cases."""

    def make(name="a", sizes=(15, 15), n_genes=60, effect=2.0, seed=0, pair_id="", patients=None):
        y = np.repeat([0, 1], sizes)
        values = np.random.default_rng(seed).normal(size=(len(y), n_genes)) + np.linspace(5, 10, n_genes)
        values[:, :5] += effect * y[:, None]
        samples, genes = [f"{name}-{i}" for i in range(len(y))], [f"GENE{j}" for j in range(n_genes)]
        frame = pd.DataFrame(values.astype(np.float32), samples, genes)
        patients = np.arange(len(y)) if patients is None else patients
        return LabelledStudy(name, frame, y, ("control", "tumour"), patients, pair_id)

    return make


@pytest.fixture(scope="session")
def write_index():
    """Save studies as users lay them out; returns the index's path."""

    def write(folder, *studies):
        folder.mkdir(exist_ok=True)
        for study in studies:
            study.expression.T.to_csv(folder / f"{study.id}.tsv", sep="\t", index_label="gene")
            labels = pd.DataFrame(
                {"sample": study.expression.index, "label": np.take(study.classes, study.y)}
            )
            labels.to_csv(folder / f"{study.id}.samples.tsv", sep="\t", index=False)
        index = pd.DataFrame([{"id": study.id, "pair_id": study.pair_id} for study in studies])
        index.to_csv(folder / "index.tsv", sep="\t", index=False)
        return folder / "index.tsv"

    return write
