"""From Hydra overrides to plain settings."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import hydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dr_models.errors import UserError, import_extra

_PACKAGE = Path(__file__).resolve().parents[1]
# conf/ lies beside the package in a checkout, and inside it in a wheel.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_PLUGINS = {"optuna": ("hydra_optuna_sweeper", "optuna"), "submitit": ("hydra_submitit_launcher", "slurm")}


def compose_settings(config_name: str, *overrides: str) -> dict[str, Any]:
    """The settings that these overrides would give on the command line."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return _plain(hydra.compose(config_name, list(overrides))) | {"overrides": list(overrides)}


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
            raise _Mistake(str(error)) from error

    # Hydra reads its arguments from sys.argv, and without this variable prints tracebacks of its own.
    with patch.object(sys, "argv", [sys.argv[0], *arguments]), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            hydra.main(str(CONF), config_name, version_base="1.3")(run)()
        except (_Mistake, HydraException, OmegaConfBaseException) as error:
            if isinstance(error, MissingConfigException):
                for plugin, (module, extra) in _PLUGINS.items():
                    if plugin in str(error.missing_cfg_file):
                        import_extra(f"hydra_plugins.{module}", extra)
            raise UserError(str(error).split("Config search path")[0].strip()) from error
