"""What `prepare` kept, filled and dropped: a few lines, and a report."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dr_models.compendium.prepare.collect import InputSummary
from dr_models.compendium.prepare.output import REPORT_SUBTITLE, report_path
from dr_models.data.scale import CONVERSIONS
from dr_models.errors import examples
from dr_models.report.page import Report

log = logging.getLogger(__name__)

_MAX_ROWS = 5000  # of a table in the report


@dataclass(frozen=True)
class Summary:
    output: Path
    inputs: list[InputSummary]
    samples: pd.DataFrame  # all that were read, as `quality.screen` describes them
    n_genes: int
    dropped_genes: list[str]
    unused_columns: list[str]
    renamed: dict[str, str]  # id -> symbol

    @property
    def report_path(self) -> Path:
        return report_path(self.output)

    def __fspath__(self) -> str:
        return str(self.output)

    @property
    def copies(self) -> pd.DataFrame:
        """The samples left out as copies, and the sample that was kept for each."""
        copies = self.samples[self.samples["first"] != self.samples.index]
        kept = self.samples.iloc[copies["first"]]
        same_as = {"same as": kept["sample"].to_numpy(), "kept in": kept["study"].to_numpy()}
        return copies[["sample", "study"]].assign(**same_as)

    @property
    def sparse(self) -> pd.DataFrame:
        """The samples left out because they have too few of the genes."""
        table = self.samples
        return table.loc[~table["stays"] & (table["first"] == table.index), ["sample", "study", "coverage"]]

    def lines(self) -> list[str]:
        kept = self.samples[self.samples["stays"]]
        lines = [
            f"Kept {len(kept):,} samples of {kept['study'].nunique():,} studies, and {self.n_genes:,} genes."
        ]
        by_scale = defaultdict(list)
        for item in self.inputs:
            if item.rows.stop > item.rows.start:
                by_scale[item.scale].append(Path(item.path).name)
        for scale, names in by_scale.items():
            lines.append(f"In {len(names):,} of the inputs ({examples(names, 3)}), {CONVERSIONS[scale]}.")
        gaps = kept.loc[kept["coverage"] < 1, "study"].unique()
        filled = f"Filled {1 - kept['coverage'].mean():.2%} of the values and marked them as not measured"
        lines.append(f"{filled}, in {examples(gaps)}." if len(gaps) else "No value had to be filled.")
        ids = kept["sample"]
        events = [
            ("Gave ids their approved symbols", [f"{old} is {new}" for old, new in self.renamed.items()]),
            ("Dropped genes that too few studies measured", self.dropped_genes),
            ("Dropped duplicate samples", self.copies["sample"]),
            (
                "Kept, as one patient's, samples that may be copies or replicates",
                kept.loc[kept["doubtful"], "sample"],
            ),
            ("Dropped samples with too few of the genes", self.sparse["sample"]),
            ("Kept, under study:id, other samples with an earlier one's id", ids[ids.duplicated()]),
            ("Flagged outlying samples, which stay", kept.loc[kept["outlier"], "sample"]),
            ("Dropped rarely filled annotation columns", self.unused_columns),
        ]
        lines += [f"{event}: {len(names):,} ({examples(names)})." for event, names in events if len(names)]
        if n_single_cells := sum(item.n_single_cells for item in self.inputs):
            lines.append(f"Left out {n_single_cells:,} single-cell samples; --single-cell keeps them.")
        if n_unlisted := sum(item.n_samples for item in self.inputs) - n_single_cells - len(self.samples):
            lines.append(f"Left out {n_unlisted:,} samples that --samples or --classes does not keep.")
        return lines

    def log(self) -> None:
        log.info("%s\nWrote %s; the report is %s.", "\n".join(self.lines()), self.output, self.report_path)

    def write_report(self) -> None:
        report = Report(f"Compendium {self.output.name}", REPORT_SUBTITLE)
        for line in self.lines():
            report.text(line)
        outliers = self.samples.loc[self.samples["outlier"], ["sample", "study", "distance"]]
        tables = {
            "Studies": (
                self._studies(),
                "Coverage is the mean share of the compendium's genes that were measured.",
            ),
            "Duplicates": (self.copies, "Each was kept once, where it came first."),
            "Outliers": (
                outliers.sort_values("distance", ascending=False),
                "Distance from the study's median profile, as a multiple of the usual one. Another tissue "
                "stands out as much as a failed array, so these stay; leave them out with --samples.",
            ),
            "Samples with too few genes": (self.sparse, "These were left out."),
            "Inputs": (self._inputs(), "Samples and genes in each file, and the scale it was on."),
        }
        for heading, (table, caption) in tables.items():
            if len(table):
                report.section(heading)
                cut = f" The first {_MAX_ROWS:,} of {len(table):,} rows." if len(table) > _MAX_ROWS else ""
                report.table(table.head(_MAX_ROWS), caption + cut, searchable=len(table) > 20)
        report.write(self.report_path)

    def _studies(self) -> pd.DataFrame:
        table = self.samples.assign(copy=self.samples["first"] != self.samples.index)
        return (
            table.groupby("study", sort=False)
            .agg(
                read=("sample", "size"),
                kept=("stays", "sum"),
                duplicates=("copy", "sum"),
                outliers=("outlier", "sum"),
                coverage=("coverage", "mean"),
            )
            .reset_index()
        )

    def _inputs(self) -> pd.DataFrame:
        rows = [(Path(item.path).name, item.n_samples, item.n_genes, item.scale) for item in self.inputs]
        return pd.DataFrame(rows, columns=["file", "samples", "genes", "scale"])
