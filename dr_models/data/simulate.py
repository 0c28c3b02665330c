"""Simulated expression with a known truth: sparse programs, non-linear effects and study effects."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from dr_models.data.compendium import write_compendium
from dr_models.errors import UserError
from dr_models.storage.files import write_table, write_text

BUILT_IN = {"n_genes": 2000, "n_programs": 24}
BUILT_IN_SAMPLES = 3000

_SAMPLES_A_STUDY = 60
_NOISE = 0.25
_LINEAGE_EFFECT = 0.8
_STUDY_EFFECT = 0.12
_PHENOTYPE_SAMPLES = 48


def count_programs(n_samples: int, n_genes: int) -> int:
    """A larger compendium covers more biology."""
    return max(min(n_samples // 30, n_genes // 4, 1000), 4)


class Simulation:
    """One simulated biology, from which any number of studies can be drawn.

    Studies alternate between two lineages, which differ in every gene. Each program moves a few genes in
    proportion to its activity, and a second set of genes up in one lineage and down in the other: no linear
    model predicts those from the first. Each study shifts every gene a little, and each sample has an
    overall level and noise.
    """

    def __init__(self, n_genes: int, n_programs: int, seed: int = 0) -> None:
        if n_genes < 20 or not 2 <= n_programs <= n_genes:
            raise UserError("A simulation needs --genes of 20 or more, and --programs from 2 to that number.")
        self.seed = seed
        rng = np.random.default_rng([seed, 0])
        self.genes = np.array([f"G{number + 1:05}" for number in range(n_genes)], dtype=object)
        self.baseline = rng.normal(7.5, 1.5, n_genes).clip(4, 12).astype(np.float32)
        self.programs = _sparse_weights(rng, n_programs, n_genes, size=0.5)
        self.responses = _sparse_weights(rng, n_programs, n_genes, size=0.15)
        self.lineage_effect = rng.choice(np.array([-_LINEAGE_EFFECT, _LINEAGE_EFFECT], np.float32), n_genes)

    def study(self, number: int, n_samples: int, shift: np.ndarray | float = 0.0) -> np.ndarray:
        """Log2 expression of one study; `shift` is added to the samples x programs activities."""
        rng = np.random.default_rng([self.seed, 1, number])
        activities = (rng.normal(size=(n_samples, self.programs.shape[0])) + shift).astype(np.float32)
        lineage = 1 if number % 2 else -1
        values = rng.standard_normal((n_samples, len(self.genes)), np.float32) * _NOISE
        values += activities @ self.programs + lineage * (activities @ self.responses + self.lineage_effect)
        values += self.baseline + rng.standard_normal(len(self.genes), np.float32) * _STUDY_EFFECT
        values += rng.standard_normal((n_samples, 1), np.float32) * 0.2
        return values

    def write_compendium(self, path: Path, n_samples: int) -> None:
        if n_samples < 1:
            raise UserError("--samples must be at least 1.")
        sizes = list(self._study_sizes(n_samples))
        studies = np.repeat([f"SIM{number + 1:05}" for number in range(len(sizes))], sizes)
        samples = pd.DataFrame(
            {"sample": [f"S{self.seed}-{row + 1:06}" for row in range(n_samples)], "study": studies}
        )
        notes = {"simulated": {"seed": self.seed, "programs": self.programs.shape[0]}}
        with write_compendium(path, self.genes, samples, notes=notes) as writer:
            for number, size in enumerate(tqdm(sizes, "Simulating", unit=" studies", disable=None, delay=1)):
                writer.append(self.study(number, size))

    def write_phenotype_studies(self, folder: Path) -> None:
        """Two pairs of small labelled studies that the compendium lacks, an index, and the programs."""
        labels = np.resize(["control", "case"], _PHENOTYPE_SAMPLES)
        index = pd.DataFrame({"id": ["strong-a", "strong-b", "weak-a", "weak-b"]})
        index["pair_id"] = ["strong", "strong", "weak", "weak"]
        for number, (name, pair) in enumerate(index.to_numpy()):
            shift = np.zeros((len(labels), self.programs.shape[0]))
            shift[labels == "case", number // 2] = 3.0 if pair == "strong" else 1.8
            samples = pd.DataFrame({"sample": [f"{name}-{row + 1}" for row in range(len(labels))]})
            with write_compendium(folder / f"{name}.h5", self.genes, samples.assign(study=name)) as writer:
                writer.append(self.study(2**31 + 2 * number, len(labels), shift))
            write_table(folder / f"{name}.samples.tsv", samples.assign(label=labels))
        write_table(folder / "index.tsv", index)
        write_text(folder / "programs.gmt", "".join(self._gene_sets()))

    def _gene_sets(self) -> Iterator[str]:
        for number, genes in enumerate(
            np.split(self.genes[self.programs.indices], self.programs.indptr[1:-1])
        ):
            yield "\t".join([f"SIMULATED_PROGRAM_{number + 1}", "planted", *genes]) + "\n"

    def _study_sizes(self, n_samples: int) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, 2])
        typical = min(_SAMPLES_A_STUDY, n_samples // 10 + 2)
        while n_samples:
            size = min(int(rng.integers(typical // 2, typical * 3 // 2 + 1)), n_samples)
            n_samples -= size
            yield size


def _sparse_weights(rng: np.random.Generator, n_rows: int, n_genes: int, size: float) -> sparse.csr_array:
    n_members = min(40, n_genes // 10)
    members = np.concatenate([rng.choice(n_genes, n_members, replace=False) for _ in range(n_rows)])
    weights = size * rng.uniform(0.6, 1.4, len(members)) * rng.choice([-1, 1], len(members), p=[0.25, 0.75])
    starts = np.arange(n_rows + 1) * n_members
    return sparse.csr_array((weights.astype(np.float32), members, starts), (n_rows, n_genes))
