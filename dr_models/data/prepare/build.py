"""From expression files to a compendium, with only a block of samples in memory at a time."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from dr_models.data.compendium import open_compendium, write_compendium
from dr_models.data.genes import gene_keys
from dr_models.data.labels import require_named
from dr_models.data.options import StudyOptions
from dr_models.data.prepare import quality
from dr_models.data.prepare.collect import Collection
from dr_models.data.prepare.inputs import Input, SampleTable, list_inputs, read_gene_list
from dr_models.data.prepare.scales import refuse_mixed_studies
from dr_models.data.prepare.spool import Spool
from dr_models.data.prepare.summary import Summary
from dr_models.data.probes import RULE
from dr_models.errors import UserError, examples
from dr_models.files import check_output_file

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def prepare(
    paths: Sequence[Path],
    output: Path,
    options: StudyOptions | None = None,
    *,
    genes: Path | None = None,
    samples: Path | None = None,
    mix_scales: bool = False,
    min_share: float = 0.8,
    append: bool = False,
    overwrite: bool = False,
) -> Summary:
    """Join expression files, or those that manifests list, into the compendium `output`, with a report."""
    inputs = list_inputs(paths, options := options or StudyOptions())
    _check_output(output, inputs, append, overwrite)
    if append and genes:
        raise UserError(
            "--append keeps the compendium's genes, and --genes would discard some. Pass only one."
        )
    earlier = open_compendium(output) if append else None
    wanted = read_gene_list(genes) if genes else None if earlier is None else list(earlier.genes)
    chosen = SampleTable(samples) if samples else None
    work = [(item, chosen) for item in inputs]
    if append:
        work.insert(0, (Input(output, StudyOptions(scale="log2"), name=output.stem), None))

    output.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary folder is often small.
    with tempfile.TemporaryFile(dir=output.parent) as scratch:
        collection = Collection(Spool(scratch, wanted), wanted or [], len(work))
        with (
            logging_redirect_tqdm([logging.getLogger("dr_models")]),
            tqdm(total=len(work), desc="Reading", bar_format=_BAR, disable=None, leave=False) as progress,
        ):
            for item, table in work:
                collection.add(item, table, progress)
        if chosen:
            chosen.check_used(collection.example_samples)
        _check_labels_used(collection.tables[append:], options)
        kept = _choose_genes(collection, genes, wanted is not None, min_share)
        names = (earlier.notes.get("inputs", []) if earlier else []) + [
            Path(item.path).name for item in collection.inputs[append:]
        ]
        notes = {"inputs": names, "probe_rule": RULE}
        summary = _write(collection, kept, output, notes, None if mix_scales else int(append))
    summary.log()
    summary.write_report()
    return summary


def _check_output(output: Path, inputs: Sequence[Input], append: bool, overwrite: bool) -> None:
    if output.suffix.lower() not in (".h5", ".hdf5") or output.is_dir():
        raise UserError(f"{output}: a compendium is one HDF5 file. Give -o a file name that ends in .h5.")
    if append and overwrite:
        raise UserError("--append keeps the earlier samples and --overwrite discards them. Pass only one.")
    if not append:
        check_output_file(output, overwrite, *(path for item in inputs for path in item.paths))


def _check_labels_used(tables: Sequence[pd.DataFrame], options: StudyOptions) -> None:
    """Each input may lack the labels or classes that the options name, but not all of them."""
    labels = pd.concat([table.get("label", pd.Series(dtype=object)) for table in tables])
    require_named(labels, options.classes, "--classes", "The inputs")
    if options.label and not (labels != "").any():
        raise UserError(f"No input has labels in a column '{options.label}'. Correct --label.")


def _choose_genes(
    collection: Collection, listed: Path | None, is_fixed: bool, min_share: float
) -> np.ndarray:
    """The places in the spool of the genes to keep: a list's in its order, or else by name."""
    names, shares = collection.spool.genes, collection.spool.study_shares()
    if is_fixed:
        if not shares.any():
            raise UserError(
                f"No input has a gene of {listed}, whose ids look like {examples(names, 3)}. Those of the "
                f"inputs look like {examples(collection.inputs[0].example_genes)}. Map them with --probes."
            )
        return np.flatnonzero(shares)
    kept = np.flatnonzero((shares > 0) & (shares >= min_share - 1e-9))
    if len(kept) < max(0.1 * min(item.n_genes for item in collection.inputs), 1):
        styles = {tuple(item.example_genes): item.path for item in collection.inputs}
        raise UserError(
            f"Only {len(kept)} genes are in {min_share:.0%} of the studies: "
            f"{examples((f'{path} has ids like {examples(ids)}' for ids, path in styles.items()), 4)}. "
            "Map probes with --probes or a manifest, or lower --min-share."
        )
    return kept[gene_keys(names[at] for at in kept).argsort()]


def _write(
    collection: Collection, kept: np.ndarray, output: Path, notes: dict[str, Any], n_earlier: int | None
) -> Summary:
    """With `n_earlier`, the studies after so many inputs must be on the scale of the others."""
    spool = collection.spool
    genes = [spool.genes[at] for at in kept]
    found = quality.survey((values for _, values in spool.blocks(kept)), genes)
    _require_coverage(collection, found.coverage, genes)
    table, unused_columns = quality.join_tables(collection.tables)
    if n_earlier is not None:
        refuse_mixed_studies(collection.inputs, table["study"], found.centred, n_earlier)
    samples, verdicts = quality.screen(table, found, lambda rows, some: spool.take(rows, kept[some]))

    stays = verdicts["stays"].to_numpy()
    with write_compendium(output, genes, samples, _probes_of(genes, collection.probes), notes) as writer:
        for rows, values in spool.blocks(kept):
            if len(values := values if stays[rows].all() else values[stays[rows]]):
                measured = ~np.isnan(values)
                writer.append(values if measured.all() else np.where(measured, values, found.means), measured)
    dropped = pd.Index(spool.genes).delete(kept).tolist()
    return Summary(
        output, collection.inputs, verdicts, len(genes), dropped, unused_columns, collection.renamed
    )


def _probes_of(genes: list[str], probes: dict[str, str]) -> dict[str, str]:
    by_key = dict(zip(gene_keys(probes), probes.values(), strict=True))
    return {gene: by_key[key] for gene, key in zip(genes, gene_keys(genes), strict=True) if key in by_key}


def _require_coverage(collection: Collection, coverage: np.ndarray, genes: list[str]) -> None:
    for item in collection.inputs:
        if len(shares := coverage[item.rows]) and shares.max() < quality.MIN_COVERAGE:
            raise UserError(
                f"{item.path} has {shares.max():.0%} of the compendium's {len(genes):,} genes, and "
                f"{quality.MIN_COVERAGE:.0%} are needed. Its ids look like {examples(item.example_genes)}, "
                f"the compendium's like {examples(genes, 3)}. Map them with --probes, or leave the file out."
            )
