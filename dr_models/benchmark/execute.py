"""Sharing the missing runs out between workers, and saving them as they finish."""

import logging
from collections.abc import Iterator, Sequence
from logging.handlers import BufferingHandler
from typing import Any

import pandas as pd
from joblib import effective_n_jobs
from tqdm import tqdm

from dr_models.benchmark.index import Problem
from dr_models.benchmark.plan import Experiment
from dr_models.benchmark.protocol import perform, run_names
from dr_models.benchmark.representations import Predictors, make_predictors
from dr_models.benchmark.store import Store
from dr_models.errors import UserError
from dr_models.numerics.workers import as_finished, workers
from dr_models.phenotype.classifiers import compile_solver

log = logging.getLogger(__name__)

_TASK_SECONDS = 4  # about the most that an interruption loses on each worker
_STARTING_SECONDS = 5  # with less work than this, workers would take longer to start than they save
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


def execute(
    experiments: Sequence[Experiment], store: Store, n_jobs: int, scheduler: str | None
) -> list[Problem]:
    """Bring the store up to date."""
    missing: dict[Experiment, list[str]] = {}
    for experiment in {experiment.key: experiment for experiment in experiments}.values():
        done = store.records(experiment.key)
        if runs := [run for run in run_names(experiment.scheme, experiment.settings) if run not in done]:
            missing[experiment] = runs
    if not missing:
        log.info("Every run was found in %s.", store.folder)
        return []
    fits_ica = any(each.representation.kind == "cica" for each in missing)
    is_quick = not fits_ica and _seconds(missing) < _STARTING_SECONDS
    with workers(1 if is_quick and n_jobs == -1 and not scheduler else n_jobs, scheduler):
        failures = _perform_missing(missing, store)
    problems = (
        Problem(each.title, each.representation.name, failures[each.predictors_key])
        for each in experiments
        if each.predictors_key in failures
    )
    return list(dict.fromkeys(problems))


def _perform_missing(missing: dict[Experiment, list[str]], store: Store) -> dict[str, str]:
    """Returns the message for each set of predictors that could not be made."""
    log.info(
        "%d runs to do, in roughly %s on %d worker(s), after fitting the representations.",
        sum(map(len, missing.values())),
        tqdm.format_interval(_seconds(missing) / effective_n_jobs(None)),
        effective_n_jobs(None),
    )
    failures = _prepare_predictors(list(missing), store)
    missing = {each: runs for each, runs in missing.items() if each.predictors_key not in failures}
    with tqdm(
        desc="Scoring", total=_seconds(missing) + 1e-6, bar_format=_BAR, smoothing=0, disable=None
    ) as bar:
        for (key, seconds), records in as_finished(_scoring_tasks(missing, store, failures)):
            store.add_records(key, records)
            bar.update(seconds)
    return failures


def _seconds(missing: dict[Experiment, list[str]]) -> float:
    return sum(experiment.seconds_a_run * len(runs) for experiment, runs in missing.items())


def _prepare_predictors(experiments: Sequence[Experiment], store: Store) -> dict[str, str]:
    """Save the predictors that take work to make; returns the message for each that could not be made."""
    wanted = {each.predictors_key: each for each in experiments if each.representation.kind != "gene"}
    todo = [each for key, each in wanted.items() if store.arrays(key) is None]
    todo.sort(key=lambda each: -each.studies[0].expression.size)  # so that no long one starts last
    tasks = ((each.predictors_key, _predictors_and_warnings, *_inputs(each)) for each in todo)
    failures = {}
    running = as_finished(tasks)
    # Once and while the workers are busy, or each of them would compile it afterwards.
    compile_solver([penalty for each in experiments for penalty in each.settings.penalties])
    for key, (made, warnings) in tqdm(running, "Representations", len(todo), disable=None if todo else True):
        for warning in warnings:
            log.warning("%s (%s): %s", wanted[key].title, wanted[key].representation.name, warning)
        if isinstance(made, str):
            failures[key] = made
        else:
            store.add_arrays(key, [made.names, *made.values])
    return failures


def _scoring_tasks(
    missing: dict[Experiment, list[str]], store: Store, failures: dict[str, str]
) -> Iterator[tuple[Any, ...]]:
    """Made one at a time, so that only a few gene matrices are in memory at once."""
    for each, runs in missing.items():
        arrays = store.arrays(each.predictors_key)
        made = Predictors(arrays[0], arrays[1:]) if arrays else _predictors_or_message(*_inputs(each))
        if isinstance(made, str):
            failures[each.predictors_key] = made
            continue
        size = max(1, int(_TASK_SECONDS / each.seconds_a_run))
        for chunk in (runs[start : start + size] for start in range(0, len(runs), size)):
            tag = (each.key, each.seconds_a_run * len(chunk))
            yield tag, perform, chunk, each.scheme, each.representation.kind, made, each.labels, each.settings


def _inputs(experiment: Experiment) -> tuple[Any, list[pd.DataFrame], Any, str]:
    frames = [study.expression for study in experiment.studies]
    return experiment.representation, frames, experiment.settings, experiment.harmonise


def _predictors_or_message(*inputs: Any) -> Predictors | str:
    try:
        return make_predictors(*inputs)
    except UserError as error:
        return str(error)


def _predictors_and_warnings(*inputs: Any) -> tuple[Predictors | str, list[str]]:
    """A worker's log says nothing of which study it is about, and on a cluster reaches nobody."""
    held, logger = BufferingHandler(capacity=1000), logging.getLogger("dr_models")
    before, logger.handlers, logger.propagate = (logger.handlers, logger.propagate), [held], False
    try:
        made = _predictors_or_message(*inputs)
    finally:
        logger.handlers, logger.propagate = before
    warnings = (record.getMessage() for record in held.buffer if record.levelno >= logging.WARNING)
    return made, list(dict.fromkeys(warnings))
