"""From expression files to a compendium, with only a block of samples in memory at a time."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from dr_models.data import probes as probe_choice
from dr_models.data.compendium import open_compendium, write_compendium
from dr_models.data.fingerprints import fingerprint, first_copies
from dr_models.data.genes import gene_keys
from dr_models.data.prepare import samples as quality
from dr_models.data.prepare.collect import Collection
from dr_models.data.prepare.inputs import Input, SampleTable, list_inputs, read_gene_list
from dr_models.data.prepare.spool import Spool
from dr_models.data.prepare.summary import Summary
from dr_models.errors import UserError, examples
from dr_models.files import refuse_existing

log = logging.getLogger(__name__)

MIN_COVERAGE = 0.25  # the share of the compendium's genes that a sample must have
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def prepare(
    paths: Sequence[Path],
    output: Path,
    *,
    genes: Path | None = None,
    samples: Path | None = None,
    probes: Path | None = None,
    orientation: str | None = None,
    scale: str = "auto",
    min_share: float = 0.8,
    append: bool = False,
    overwrite: bool = False,
) -> Summary:
    """Join expression files, or those that manifests list, into the compendium `output`, with a report."""
    inputs = list_inputs(paths, Input(Path(), "", probes, orientation, scale))
    _check_output(output, inputs, append, overwrite)
    earlier = open_compendium(output) if append else None
    wanted = read_gene_list(genes) if genes else None if earlier is None else list(earlier.genes)
    chosen = SampleTable(samples) if samples else None
    work = [(item, chosen) for item in inputs]
    if append:
        work.insert(0, (Input(output, scale="log2", name=output.stem), None))

    output.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary folder is often small.
    with tempfile.TemporaryFile(dir=output.parent) as scratch:
        collection = Collection(Spool(scratch, wanted), wanted or [])
        with (
            logging_redirect_tqdm([logging.getLogger("dr_models")]),
            tqdm(total=len(work), desc="Reading", bar_format=_BAR, disable=None, leave=False) as progress,
        ):
            for item, table in work:
                collection.add(item, table, progress)
        if chosen:
            chosen.check_used(collection.example_samples)
        kept = _choose_genes(collection, genes, wanted is not None, min_share)
        summary = _write(collection, kept, output, earlier.notes.get("inputs", []) if earlier else None)
    summary.log()
    summary.write_report()
    return summary


def _check_output(output: Path, inputs: Sequence[Input], append: bool, overwrite: bool) -> None:
    if output.suffix.lower() not in (".h5", ".hdf5") or output.is_dir():
        raise UserError(f"{output}: a compendium is one HDF5 file. Give -o a file name that ends in .h5.")
    if append and overwrite:
        raise UserError("--append keeps the earlier samples and --overwrite discards them. Pass only one.")
    if not append:
        refuse_existing(output, overwrite)
        if output.exists() and any(output.samefile(item.path) for item in inputs):
            raise UserError(f"{output} is also an input. Choose another output, or add to it with --append.")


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
    collection: Collection, kept: np.ndarray, output: Path, earlier_inputs: list[str] | None
) -> Summary:
    genes = [collection.spool.genes[at] for at in kept]
    prints, digests, coverage, means = _survey(collection.spool, kept, genes)
    _require_coverage(collection, coverage, genes)
    table, unused_columns = quality.join_tables(collection.tables)

    usable = coverage >= MIN_COVERAGE
    prints[~usable] = np.nan
    first = first_copies(prints, digests)
    quality.merge_copies(table, first)
    stays = usable & (first == np.arange(len(first)))
    samples = table[stays].reset_index(drop=True)
    n_linked = quality.link_accessions(samples)
    samples["sample"] = quality.unique_ids(samples)
    distances, outliers = quality.outlyingness(prints[stays], samples["study"])
    samples["outlier"] = np.where(outliers, "yes", "")

    paths = [Path(item.path).name for item in collection.inputs]
    notes = {
        "inputs": paths if earlier_inputs is None else earlier_inputs + paths[1:],
        "probe_rule": probe_choice.RULE,
    }
    keys = set(gene_keys(genes))
    probes = {
        gene: probe
        for (gene, probe), key in zip(collection.probes.items(), gene_keys(collection.probes), strict=True)
        if key in keys
    }
    with write_compendium(output, genes, samples, probes, notes) as writer:
        for rows, values in collection.spool.blocks(kept):
            if len(values := values[stays[rows]]):
                measured = ~np.isnan(values)
                writer.append(np.where(measured, values, means), measured)

    table = table[["sample", "study"]].assign(coverage=coverage, stays=stays, first=first, distance=np.nan)
    table.loc[stays, "distance"] = distances
    table["outlier"] = table.index.isin(table.index[stays][outliers])
    dropped = pd.Index(collection.spool.genes).delete(kept).tolist()
    return Summary(output, collection.inputs, table, len(genes), dropped, unused_columns, n_linked)


def _survey(spool: Spool, kept: np.ndarray, genes: list[str]) -> tuple[np.ndarray, ...]:
    """Each sample's fingerprint, digest and share of measured genes, and each gene's mean."""
    prints, digests, coverage = [], [], []
    sums, counts = np.zeros(len(genes)), np.zeros(len(genes), int)
    for _, values in spool.blocks(kept):
        measured = ~np.isnan(values)
        prints.append(fingerprint(values, genes))
        digests += [hash(row.tobytes()) for row in values]
        coverage.append(measured.mean(axis=1))
        sums += values.sum(axis=0, where=measured)
        counts += measured.sum(axis=0)
    means = (sums / counts).astype(np.float32)
    return np.concatenate(prints), np.array(digests), np.concatenate(coverage), means


def _require_coverage(collection: Collection, coverage: np.ndarray, genes: list[str]) -> None:
    for item in collection.inputs:
        if len(shares := coverage[item.rows]) and shares.max() < MIN_COVERAGE:
            raise UserError(
                f"{item.path} has {shares.max():.0%} of the compendium's {len(genes):,} genes, and "
                f"{MIN_COVERAGE:.0%} are needed. Its ids look like {examples(item.example_genes)}, the "
                f"compendium's like {examples(genes, 3)}. Map them with --probes, or leave the file out."
            )
