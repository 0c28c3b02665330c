"""The benchmark from Python: score studies, and write the tables and the report."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, fields
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from dr_models.benchmark.execute import execute
from dr_models.benchmark.index import Collection, read_index
from dr_models.benchmark.naming import latent_names, with_latent_names
from dr_models.benchmark.plan import plan
from dr_models.benchmark.report import write_report
from dr_models.benchmark.representations import list_representations
from dr_models.benchmark.results import Results, collect
from dr_models.benchmark.settings import ACROSS, BenchmarkSettings
from dr_models.benchmark.statistics import (
    all_against_all,
    differences_between_penalties,
    differences_from_genes,
)
from dr_models.benchmark.store import Store
from dr_models.benchmark.summary import summary_markdown
from dr_models.data.options import StudyOptions, take_options
from dr_models.data.sources import Source
from dr_models.errors import UserError
from dr_models.phenotype.studies import OutcomeOptions, read_labelled
from dr_models.storage.files import write_json, write_table, write_text

log = logging.getLogger(__name__)

_MARKER = "benchmark.json"  # the settings of the last run; it also marks a folder as a benchmark's
_TABLES = (
    "results",
    "pairs",
    "differences",
    "comparisons",
    "penalties",
    "stability",
    "selection",
    "pair_overlap",
    "problems",
)
_OUTPUTS = (*(f"{name}.tsv" for name in _TABLES), "summary.md", "report.html", _MARKER)


def run_benchmark(
    studies: Source | None = None,
    encoders: Sequence[Any] = (),
    out: str | PathLike[str] | None = None,
    *,
    expression: Source | None = None,
    only: Sequence[str] = (),
    outcome: str = "auto",
    cohort: str | None = None,
    genesets: str | PathLike[str] | None = None,
    cache: str | PathLike[str] | None = None,
    overwrite: bool = False,
    n_jobs: int = -1,
    scheduler: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Test how well genes, projections and encoders predict an outcome, as `dr-models benchmark` does.

    Parameters
    ----------
    studies
        The path of an index of studies; or one study, as a DataFrame or an AnnData.
    encoders
        Their folders, or what `load_encoder` and `train_encoder` return.
    out
        A folder for the tables and the report. Without it, none are written.
    expression
        One study in place of `studies`: anything that `load_study` takes.
    only
        The ids or pair_ids to take from the index; by default all that have labels.
    outcome, cohort
        As for `fit_predictor`: what labels that are numbers mean, and the column of studies or batches.
    genesets
        A GMT file, to name the encoders' latents.
    cache
        The folder of finished runs; by default `out`/cache.
    overwrite
        Replace files in `out` that no benchmark wrote.
    n_jobs, scheduler
        The number of workers, or -1 for one on each core; the address of a Dask scheduler to use.
    **settings
        `representations`, `penalties`, `schemes`, `n_repeats`, `n_permutations` and the command's other
        settings; and the keywords of `load_study`, such as `labels` and `label`.

    Returns
    -------
    DataFrame
        The rows of results.tsv and of pairs.tsv: one for each study, representation, penalty and scheme.
    """
    options = take_options(settings, others=[field.name for field in fields(BenchmarkSettings)])
    protocol = BenchmarkSettings(**settings)
    encoders = encoders if isinstance(encoders, list | tuple) else [encoders]
    folders = [
        Path(each.frozen.folder if hasattr(each, "frozen") else each).expanduser() for each in encoders
    ]
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_output(folder, overwrite)
    names = (
        latent_names(folders, protocol, Path(genesets).expanduser() if genesets else None) if folder else {}
    )
    runs = Path(cache).expanduser() if cache else folder and folder / "cache"
    collection = _read(studies, expression, only, options, OutcomeOptions(outcome, cohort))
    results = score_studies(collection, folders, protocol, runs, n_jobs, scheduler)
    if folder:
        write_outputs(with_latent_names(results, names), protocol, folder)
    return results.scores


def _read(
    studies: Source | None,
    expression: Source | None,
    only: Sequence[str],
    options: StudyOptions,
    wanted: OutcomeOptions,
) -> Collection:
    is_index = isinstance(studies, str | PathLike)
    if (studies is None) == (expression is None) or (is_index and options.labels is not None):
        raise UserError("Give either studies=INDEX, or expression=FILE with labels=FILE or label=ANNOTATION.")
    if isinstance(studies, str | PathLike):
        return read_index(Path(studies).expanduser(), only, options, wanted)
    return Collection([read_labelled(expression if studies is None else studies, options, wanted=wanted)])


def score_studies(
    collection: Collection,
    encoders: Sequence[str | Path],
    settings: BenchmarkSettings,
    cache: Path | None = None,
    n_jobs: int = 1,
    scheduler: str | None = None,
) -> Results:
    """Score every representation on every study and pair, reusing whatever the folder `cache` holds."""
    if type(n_jobs) is not int or n_jobs == 0:
        raise UserError(f"n_jobs is {n_jobs!r}. Give a number of workers, or -1 for one on each core.")
    experiments, problems = plan(collection.studies, list_representations(settings, encoders), settings)
    with TemporaryDirectory() as scratch:
        store = Store(cache or Path(scratch))
        problems += execute(experiments, store, n_jobs, scheduler) if experiments else []
        problems = collection.problems + problems
        results = collect(experiments, store, problems)
    messages = [f"{problem.study} ({problem.scope}): {problem.message}" for problem in problems]
    if results.scores.empty:
        why = messages or ["No study has labels, or `schemes` is empty and no studies are paired."]
        raise UserError("\n".join(["Nothing could be scored.", *why]))
    for message in messages:
        log.warning("Not scored: %s", message)
    return results


def score_encoders(
    encoders: Sequence[str | Path],
    index: str | Path,
    studies: Sequence[str] = (),
    settings: BenchmarkSettings | None = None,
    cache: Path | None = None,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """The tidy scores of exported encoders, and of the genes they cover, on the named studies of an index.

    By default it makes 5 repeats with the three tuned penalties, and no permutations. Calls that share a
    `cache` score the genes only once.
    """
    settings = settings or BenchmarkSettings(
        (), ("lasso", "elastic_net", "ridge"), n_repeats=5, n_permutations=0
    )
    return score_studies(read_index(Path(index), studies), encoders, settings, cache, n_jobs).scores


def check_output(out: Path, overwrite: bool) -> None:
    """A benchmark's own folder may be brought up to date; anyone else's files need `overwrite`."""
    if out.is_file():
        raise UserError(f"out: {out} is a file. Name a folder.")
    taken = [name for name in _OUTPUTS if (out / name).exists()]
    if taken and _is_a_benchmarks(out):
        log.info("%s holds a benchmark: its tables will be replaced, and its saved runs kept.", out)
    elif taken and not overwrite:
        raise UserError(
            f"{out / taken[0]} is not from a benchmark. Choose another out, or set overwrite=true."
        )


def _is_a_benchmarks(out: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"representations", "n_permutations", "protocol"} <= set(
            json.loads((out / _MARKER).read_bytes())
        )
    return False


def write_outputs(results: Results, settings: BenchmarkSettings, out: Path) -> None:
    scores, differences = results.scores, differences_from_genes(results.scores)
    across = scores["scheme"].isin(ACROSS)
    tables = (
        scores[~across].drop(columns=["trained_on", "harmonise"]),
        scores[across],
        differences,
        all_against_all(scores),
        differences_between_penalties(scores),
        results.stability,
        results.selection,
        results.pair_overlap,
        pd.DataFrame(map(astuple, results.problems), columns=["study", "scope", "message"]),
    )
    write_json(out / _MARKER, asdict(settings))
    for name, table in zip(_TABLES, tables, strict=True):
        write_table(out / f"{name}.tsv", table.assign(optimistic=True) if settings.as_published else table)
    summary = summary_markdown(scores, differences, settings)
    write_text(out / "summary.md", summary)
    write_report(results, settings, out / "report.html")
    log.info("\n%s\nThe tables are in %s, and the report is %s.", summary, out, out / "report.html")
