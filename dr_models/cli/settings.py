"""From Hydra overrides to plain settings."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dr_models.cli.quoting import as_typed
from dr_models.errors import UserError, import_extra
from dr_models.imports import CONF

_PLUGINS = {"optuna": ("hydra_optuna_sweeper", "optuna"), "submitit": ("hydra_submitit_launcher", "slurm")}


def compose_settings(config_name: str, *overrides: str) -> dict[str, Any]:
    """The settings that these overrides would give on the command line.

    Parameters
    ----------
    config_name : {"train", "evaluate", "benchmark"}
        The command.
    *overrides : str
        Its arguments, such as "model=pca".
    """
    arguments = _prepared(config_name, overrides)
    with _explained(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return _plain(hydra.compose(config_name, arguments)) | {"overrides": arguments}


def _prepared(config_name: str, given: Sequence[str]) -> list[str]:
    arguments = [as_typed(argument) for argument in given]
    if config_name != "train":
        return arguments
    from dr_models.cli.train_config import register_defaults, with_own_models  # imports Lightning

    register_defaults()
    return with_own_models(arguments)


def _plain(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


class _Mistake(BaseException):
    """Carries a user's mistake past Hydra, which would announce any Exception as a crash."""


def run_with_hydra(config_name: str, task: Callable[[dict[str, Any]], Any], arguments: list[str]) -> None:
    """Call `task` with the composed settings: once, or for each trial under -m."""

    def run(config: DictConfig) -> Any:
        try:
            return task(_plain(config))
        except (UserError, OSError, OmegaConfBaseException) as error:
            # From a job of submitit's, only an Exception finds its way back to the command.
            raise (UserError if "SUBMITIT_EXECUTOR" in os.environ else _Mistake)(str(error)) from error

    flags = {argument.partition("=")[0] for argument in arguments}
    if flags & {"-m", "--multirun"} and flags & {"-c", "--cfg", "-i", "--info"}:
        raise UserError("--cfg and --info show one run. Leave out -m, and give each setting one value.")
    with _explained(), _command_line(_prepared(config_name, arguments)):
        hydra.main(str(CONF), config_name, version_base="1.3")(run)()


@contextmanager
def _command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads its arguments from sys.argv, and without this variable prints tracebacks of its own."""
    argv, was_set = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [argv[0], *arguments], "1"
    try:
        yield
    finally:
        sys.argv, HydraConfig.instance().cfg = argv, None  # or a later call would take itself for a trial
        if was_set is None:
            del os.environ["HYDRA_FULL_ERROR"]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        key = error.override.partition("=")[0]
        raise UserError(
            f"Cannot read the setting {error.override}. Write key=value, and quote a value with unusual "
            f"""characters twice, for the shell and for Hydra: "{key}='the value'"."""
        ) from error
    except (_Mistake, HydraException, OmegaConfBaseException) as error:
        if isinstance(error, MissingConfigException):
            for plugin, (module, extra) in _PLUGINS.items():
                if plugin in str(error.missing_cfg_file):
                    import_extra(f"hydra_plugins.{module}", extra)
        raise UserError(str(error).split("Config search path")[0].strip()) from error
