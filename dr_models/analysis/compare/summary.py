"""A comparison's results, as a table and in words."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dr_models.analysis.compare.design import Design
from dr_models.analysis.compare.statistics import Tests
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.report.sentences import listed

FDR = 0.05
_LEAST_CORRELATION = 0.4


@dataclass(frozen=True)
class Comparison:
    source: str
    design: Design
    patients: pd.Series
    latents: pd.DataFrame  # samples x latents
    tests: Tests
    names: pd.DataFrame
    encoder: FrozenEncoder
    about_encoder: str

    def named(self, tests: pd.DataFrame) -> pd.DataFrame:
        table = (
            self.names[["latent", "name"]]
            .merge(tests)
            .merge(self.names[["latent", "top_genes", "top_genes_r"]])
        )
        return table.sort_values("p", kind="stable", ignore_index=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.named(self.tests.latents)

    @property
    def found(self) -> pd.DataFrame:
        return self.table[self.table["fdr"] <= FDR]

    @property
    def finding(self) -> str:
        design, n_found = self.design, len(self.found)
        verb, what = (
            ("differ", f"between {listed(design.groups)}")
            if design.groups
            else ("change", f"with {design.variable}")
        )
        adjusted = f", adjusted for {listed(design.adjusted_for)}" if design.adjusted_for else ""
        return (
            f"{n_found or 'None'} of the {len(self.table)} programs {verb}{'s' * (n_found < 2)} "
            f"{what}{adjusted}, at a false discovery rate of {FDR:.0%}."
        )

    def headlines(self, count: int) -> list[str]:
        return [f"{row['name']}. {self.describe(row)}" for _, row in self.found.head(count).iterrows()]

    def describe(self, row: pd.Series) -> str:
        if row["top_genes_r"] >= _LEAST_CORRELATION:
            return self._direction(row)
        return f"{self._direction(row)} Its top genes hardly move with it here, so its name says little."

    def _direction(self, row: pd.Series) -> str:
        groups, rises = self.design.groups, row["effect"] > 0
        if not groups:
            return f"It {'rises' if rises else 'falls'} with {self.design.variable} (FDR {row['fdr']:.1g})."
        if len(groups) == 2:
            return f"It is {'higher' if rises else 'lower'} in {groups[1]} (FDR {row['fdr']:.1g})."
        high, low = next((a, b) for a in groups for b in groups if f"{a} - {b}" == row["contrast"])
        return f"It is highest in {high} and lowest in {low} (FDR {row['fdr']:.1g})."
