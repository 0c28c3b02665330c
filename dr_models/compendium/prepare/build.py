"""From expression files to a compendium, with only a block of samples in memory at a time."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from dr_models.compendium.prepare import quality
from dr_models.compendium.prepare.collect import Gathered
from dr_models.compendium.prepare.inputs import UNNAMED, Input, SampleTable, list_inputs, read_gene_list
from dr_models.compendium.prepare.output import claimed
from dr_models.compendium.prepare.scales import refuse_mixed_studies
from dr_models.compendium.prepare.spool import Spool
from dr_models.compendium.prepare.summary import Summary
from dr_models.data.compendium import Compendium, write_compendium
from dr_models.data.genes import gene_keys
from dr_models.data.labels import require_named
from dr_models.data.options import StudyOptions, take_options
from dr_models.data.probes import RULE
from dr_models.data.sources import Source
from dr_models.errors import UserError, examples

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def prepare_compendium(
    inputs: Source | Sequence[Source] | Mapping[str, Source],
    output: str | PathLike[str],
    *,
    genes: str | PathLike[str] | Sequence[str] | None = None,
    samples: str | PathLike[str] | pd.DataFrame | None = None,
    min_share: float = 0.8,
    mix_scales: bool = False,
    append: bool = False,
    overwrite: bool = False,
    **reading: Any,
) -> Summary:
    """Join studies into a compendium, with a report beside it, as `dr-models prepare` does.

    Parameters
    ----------
    inputs
        Studies as `load_study` takes them, or manifests: one, a list, or a dictionary by the studies' names.
    output
        The .h5 file to write.
    genes
        The genes to keep, as a list or a file. By default, those that `min_share` of the studies have.
    samples
        A table of the samples to keep: `sample`, and optionally `study`, `patient`, `keep` and annotations.
    min_share
        See `genes`.
    mix_scales
        Allow ratios, ln or log10 values beside log2 intensities.
    append, overwrite
        Add to an existing compendium and keep its genes, or replace it.
    **reading
        The keywords of `load_study`, for all inputs.

    Returns
    -------
    Summary
        What was kept, filled and dropped. It also serves as the compendium's path.
    """
    options, output = take_options(reading), Path(output).expanduser()
    listed = list_inputs(inputs, options)
    if append and genes is not None:
        raise UserError(
            "--append keeps the compendium's genes, and --genes would discard some. Pass only one."
        )
    chosen = None if samples is None else SampleTable(samples)
    with claimed(output, [path for item in listed for path in item.paths], append, overwrite) as earlier:
        summary = _join(listed, output, earlier, genes, chosen, options, min_share, mix_scales)
        summary.log()
        summary.write_report()
    return summary


def _join(
    inputs: list[Input],
    output: Path,
    earlier: Compendium | None,
    genes: Any,
    chosen: SampleTable | None,
    options: StudyOptions,
    min_share: float,
    mix_scales: bool,
) -> Summary:
    append = earlier is not None
    wanted = read_gene_list(genes) if genes is not None else None if earlier is None else list(earlier.genes)
    taken = set(earlier.samples["study"]) if earlier else set()
    free = (name for number in count(1) if (name := f"{UNNAMED}{number}") not in taken)
    is_unnamed = [item.name == UNNAMED and not item.paths for item in inputs]
    named = [
        replace(item, name=next(free)) if unnamed else item
        for item, unnamed in zip(inputs, is_unnamed, strict=True)
    ]
    work = [(item, chosen) for item in named]
    if append:
        work.insert(0, (Input(output, StudyOptions(scale="log2"), name=output.stem), None))

    output.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary folder is often small.
    with tempfile.TemporaryFile(dir=output.parent, buffering=0) as scratch:
        gathered = Gathered(Spool(scratch, output.parent, wanted), wanted or [], len(work))
        with (
            logging_redirect_tqdm([logging.getLogger("dr_models")]),
            tqdm(total=len(work), desc="Reading", bar_format=_BAR, disable=None, leave=False) as progress,
        ):
            for item, table in work:
                gathered.add(item, table, progress)
        if chosen:
            chosen.check_used(gathered.example_samples)
        _check_labels_used(gathered.tables[append:], options)
        kept = _choose_genes(gathered, genes, wanted is not None, min_share)
        notes = dict(earlier.notes) if earlier else {}
        names = [*notes.get("inputs", []), *(Path(item.path).name for item in gathered.inputs[append:])]
        return _write(
            gathered, kept, output, notes | {"inputs": names, "probe_rule": RULE}, earlier, mix_scales
        )


def _check_labels_used(tables: Sequence[pd.DataFrame], options: StudyOptions) -> None:
    """Each input may lack the labels or classes that the options name, but not all of them."""
    labels = pd.concat([table.get("label", pd.Series(dtype=object)) for table in tables])
    require_named(labels, options.classes, "--classes", "The inputs")
    if options.label and not (labels != "").any():
        raise UserError(f"No input has labels in a column '{options.label}'. Correct --label.")


def _choose_genes(gathered: Gathered, listed: Any, is_fixed: bool, min_share: float) -> np.ndarray:
    """The places in the spool of the genes to keep: a list's in its order, or else by name."""
    names, shares = gathered.spool.genes, gathered.spool.study_shares()
    if is_fixed:
        if not shares.any():
            raise UserError(
                f"No input has a gene of {listed if isinstance(listed, str | PathLike) else 'the list'}, "
                f"whose ids look like {examples(names, 3)}. Those of the inputs look like "
                f"{examples(gathered.inputs[0].example_genes)}. Map them with --probes."
            )
        return np.flatnonzero(shares)
    kept = np.flatnonzero((shares > 0) & (shares >= min_share - 1e-9))
    if len(kept) < max(0.1 * min(item.n_genes for item in gathered.inputs), 1):
        styles = {tuple(item.example_genes): item.path for item in gathered.inputs}
        raise UserError(
            f"Only {len(kept)} genes are in {min_share:.0%} of the studies: "
            f"{examples((f'{path} has ids like {examples(ids)}' for ids, path in styles.items()), 4)}. "
            "Map probes with --probes or a manifest, or lower --min-share."
        )
    return kept[gene_keys(names[at] for at in kept).argsort()]


def _write(
    gathered: Gathered,
    kept: np.ndarray,
    output: Path,
    notes: dict[str, Any],
    earlier: Compendium | None,
    mix_scales: bool,
) -> Summary:
    spool = gathered.spool
    genes = [spool.genes[at] for at in kept]
    found = quality.survey((values for _, values in spool.blocks(kept)), genes)
    _require_coverage(gathered, found.coverage, genes)
    table, unused_columns = quality.join_tables(gathered.tables, list(earlier.samples) if earlier else [])
    if not mix_scales:
        refuse_mixed_studies(gathered.inputs, table["study"], found.centred, n_earlier=earlier is not None)
    samples, verdicts = quality.screen(table, found, lambda rows, some: spool.take(rows, kept[some]))

    stays = verdicts["stays"].to_numpy()
    with write_compendium(
        output, genes, samples, _probes_of(genes, gathered.probes), notes, earlier
    ) as writer:
        for rows, values in spool.blocks(kept):
            if len(values := values if stays[rows].all() else values[stays[rows]]):
                measured = ~np.isnan(values)
                writer.append(values if measured.all() else np.where(measured, values, found.means), measured)
    dropped = pd.Index(spool.genes).delete(kept).tolist()
    return Summary(output, gathered.inputs, verdicts, len(genes), dropped, unused_columns, gathered.renamed)


def _probes_of(genes: list[str], probes: dict[str, str]) -> dict[str, str]:
    by_key = dict(zip(gene_keys(probes), probes.values(), strict=True))
    return {gene: by_key[key] for gene, key in zip(genes, gene_keys(genes), strict=True) if key in by_key}


def _require_coverage(gathered: Gathered, coverage: np.ndarray, genes: list[str]) -> None:
    for item in gathered.inputs:
        if len(shares := coverage[item.rows]) and shares.max() < quality.MIN_COVERAGE:
            raise UserError(
                f"{item.path} has {shares.max():.0%} of the compendium's {len(genes):,} genes, and "
                f"{quality.MIN_COVERAGE:.0%} are needed. Its ids look like {examples(item.example_genes)}, "
                f"the compendium's like {examples(genes, 3)}. Map them with --probes, or leave the file out."
            )
