"""What Hydra needs to compose a run's settings: the defaults, a name, and a resumed run's overrides."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from dr_models.cli.quoting import as_typed, key_of, parsed, quoted
from dr_models.compendium.settings import DataSettings
from dr_models.errors import UserError
from dr_models.imports import import_class
from dr_models.models.base import EncoderModel
from dr_models.models.catalogue import MODELS, default_arguments, model_name
from dr_models.storage.cache import digest
from dr_models.sweeps.jobs import job_gpus, job_tasks
from dr_models.sweeps.rank_by import RankBy
from dr_models.sweeps.trials import parallel_trials
from dr_models.training.cluster import is_requeued
from dr_models.training.components import TARGET
from dr_models.training.folder import RUNS, RunFolder
from dr_models.training.settings import DEFAULT_LOGGERS, TrainSettings, kept_on_resume, made_up_name, plain
from dr_models.training.trainer import TrainerSettings

_OWN_MODEL = f"model.{TARGET}"
# A value for a setting, or the bare name of a config. A flag or a config's path could bring in code.
_PLAIN_OVERRIDE = re.compile(r"[+~]*((\w+\.[\w.-]+|init_from)(=.*)?|\w+(=[\w-]+)?)")


def register_defaults() -> None:
    """Defaults are written once, in Python. The files in conf/ take them from the group `python`."""
    for resolver in (parallel_trials, job_gpus, job_tasks):
        OmegaConf.register_new_resolver(resolver.__name__, _given_lists(resolver), replace=True)
    groups = {
        "run": {
            **{name: getattr(TrainSettings, name) for name in ("seed", "resume", "init_from")},
            "rank_by": {TARGET: RankBy, **default_arguments(RankBy)},
            "logger": DEFAULT_LOGGERS,
        },
        "data": default_arguments(DataSettings),
        "trainer": {
            key: value for key, value in default_arguments(TrainerSettings).items() if key != "others"
        },
        **{name: {"name": name, **default_arguments(model)} for name, model in MODELS.items()},
    }
    for name, defaults in groups.items():
        ConfigStore.instance().store(name, plain(defaults), group="python")


def _given_lists(resolver: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: resolver(*(list(each) if OmegaConf.is_list(each) else each for each in values))


def with_own_models(arguments: list[str]) -> list[str]:
    """Make `model._target_=CLASS` a choice of model, whose settings are the arguments of that class."""
    targets = [argument.partition("=")[2] for argument in arguments if key_of(argument) == _OWN_MODEL]
    # Whether the class declares an argument decides whether Hydra wants a plus; take either.
    arguments = [f"+{each}" if each.startswith("+model.") else each for each in arguments]
    if not targets:
        return arguments
    names = [_registered(target.strip("'\"")) for target in targets[-1].split(",")]
    others = [each for each in arguments if key_of(each) != "model"]
    return [f"model={','.join(names)}" if key_of(each) == _OWN_MODEL else each for each in others]


def _registered(target: str) -> str:
    """The class's name among Hydra's models. A built-in one keeps its own, by which recipes know it."""
    model = import_class(_OWN_MODEL, target, EncoderModel)
    if model in MODELS.values():
        return model_name(model)
    defaults = plain(default_arguments(model), strict=True)
    ConfigStore.instance().store(target, {TARGET: target, **defaults}, group="model")
    return target


def with_earlier_overrides(arguments: list[str]) -> list[str]:
    """Make up a name, once; or for a resumed run, repeat the settings that are not given again."""
    given = {key_of(argument): argument.partition("=")[2] for argument in arguments}
    if given.get("name", "null") == "null":
        others = [each for each in arguments if key_of(each) != "name"]
        return _inserted(others, [f"name={_new_name(others)}"])
    folder = named_folder(arguments)
    if given.get("resume", "").lower() != "true" or not (folder.path / "config.yaml").is_file():
        return arguments
    overrides = [
        each
        for key, each in _earlier_overrides(folder.settings(), given).items()
        if key not in given and not key.startswith(("sweep", "hydra"))
    ]
    if code := [
        each for each in overrides if TARGET in each or "${" in each or not _PLAIN_OVERRIDE.fullmatch(each)
    ]:
        raise UserError(
            f"To resume {folder.path}, give {' '.join(code)} again. No code is imported on a file's word."
        )
    return _inserted(arguments, overrides)


def named_folder(arguments: list[str]) -> RunFolder:
    name = parsed(as_typed([each for each in arguments if key_of(each) == "name"][-1]))
    return RunFolder(RUNS / str(name and name.value()))


def _new_name(arguments: list[str]) -> str:
    """In a Slurm job, one that this command comes to again on every rank, and after a requeue."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return made_up_name()
    stem, n_taken = f"run-job{job}-{digest(arguments)[:6]}", 0
    # The job may repeat a command, and Slurm uses a job's number again in the end.
    while (folder := RunFolder(RUNS / f"{stem}-{n_taken + 1}")).has_work or folder.is_sweep:
        n_taken += 1
    return f"{stem}-{n_taken if n_taken and is_requeued() else n_taken + 1}"


def _earlier_overrides(earlier: dict[str, Any], given: dict[str, str]) -> dict[str, str]:
    """By key: a run's command line, and its values that came from Python, a sweep or an older default."""
    name, target = earlier["model"]["name"], earlier["model"].get(TARGET)
    overrides = {"model": f"model={name}"} | {
        key_of(each): each for each in map(str, earlier.get("overrides", []))
    }
    overrides |= {
        key: f"++{key}={_spelled(value)}"
        for key, value in kept_on_resume(earlier).items()
        if not ("recipe" in given and key.startswith("model."))
    }
    if given.get("model") not in (None, name, overrides["model"].partition("=")[2]):
        return {key: each for key, each in overrides.items() if not key.startswith("model.")}
    if target:
        del overrides["model"]
        overrides[_OWN_MODEL] = f"{_OWN_MODEL}={target}"
    return overrides


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelled(item)}" for key, item in value.items()) + "}"
    return quoted(value) if isinstance(value, str) else json.dumps(value, default=str)


def _inserted(arguments: list[str], overrides: list[str]) -> list[str]:
    """Hydra takes its overrides only in one unbroken row."""
    first = next((place for place, argument in enumerate(arguments) if "=" in argument), 0)
    return [*arguments[:first], *overrides, *arguments[first:]]
