"""The `compare` workflow."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dr_models.analysis.compare.design import read_design
from dr_models.analysis.compare.statistics import run_tests
from dr_models.analysis.compare.summary import Comparison
from dr_models.analysis.inputs import encode
from dr_models.analysis.interpret.names import latent_table, top_gene_correlations
from dr_models.analysis.interpret.weights import gene_weights
from dr_models.data.covariates import column_names
from dr_models.data.options import take_options
from dr_models.data.sources import Source
from dr_models.data.study import StudyReader
from dr_models.encoder.frozen import as_frozen
from dr_models.errors import errors_in
from dr_models.imports import HUMAN_V1
from dr_models.storage.files import as_tsv, check_output_folder

log = logging.getLogger(__name__)


def compare_groups(
    study: Source,
    output: str | PathLike[str] | None = None,
    *,
    adjust: Sequence[str] | str | None = None,
    encoder: Any = HUMAN_V1,
    genesets: str | PathLike[str] | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """Test which gene programs differ between groups, or follow a variable, as `dr-models compare` does.

    Parameters
    ----------
    study
        Anything that `load_study` takes.
    output
        A folder for the tables and the report. Without it, nothing is written.
    adjust
        Annotations to adjust for, such as ["age", "sex"].
    encoder
        Whose latents to test: a folder, a built-in encoder's name, or what `load_encoder` returns.
    genesets
        A GMT file, to name the latents.
    overwrite
        Replace an earlier comparison in `output`.
    **reading
        The keywords of `load_study`. `label` names the groups' column or the variable, and the first of
        `classes` is the reference.

    Returns
    -------
    DataFrame
        As latents.tsv: each `latent` with its `name`, `effect`, `p`, `fdr` and `top_genes`, by rising p.
    """
    options, covariates = take_options(reading), column_names(adjust)
    folder = None if output is None else Path(output).expanduser()
    if folder:
        check_output_folder(folder, overwrite)
    frozen = as_frozen(encoder)
    weights = gene_weights(frozen)
    names = latent_table(frozen, Path(genesets).expanduser() if genesets else None, weights)
    reader = StudyReader(study, options, frozen, covariates)
    design = read_design(reader, covariates)
    log2 = reader.log2()
    patients = reader.patients(log2, for_splits=False)
    with errors_in(reader.path):
        latents, about_encoder = encode(log2, frozen)
        tests = run_tests(latents, design, patients)
    names["top_genes_r"] = names["latent"].map(top_gene_correlations(weights, latents, log2))
    result = Comparison(reader.path.name, design, patients, latents, tests, names, frozen, about_encoder)
    for line in (*design.notes, tests.method, result.finding, *(f"  {each}" for each in result.headlines(5))):
        log.info("%s", line)
    if folder:
        _write(result, folder)
        log.info("The tables are in %s, and the report is %s.", folder, folder / "report.html")
    return result.table


def _write(result: Comparison, folder: Path) -> None:
    from dr_models.analysis.compare.report import make_report  # matplotlib is slow to import

    samples = result.latents.assign(label=result.design.labels, patient=result.patients)
    pairs = result.tests.pairs
    tables = {
        "latents.tsv": as_tsv(result.table),
        "pairs.tsv": None if pairs is None else as_tsv(result.named(pairs)),
        "samples.tsv": as_tsv(samples[["label", "patient", *result.latents]].reset_index(names="sample")),
    }
    make_report(result).write(folder / "report.html", tables)
