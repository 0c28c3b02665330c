"""From Hydra overrides to plain settings."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dr_models.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
# conf/ lies beside the package in a checkout, and inside it in a wheel.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def compose_settings(config_name: str, *overrides: str) -> dict[str, Any]:
    """The settings that these overrides would give on the command line."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return _plain(hydra.compose(config_name, list(overrides))) | {"overrides": list(overrides)}


def _plain(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def run_with_hydra(config_name: str, task: Callable[[dict[str, Any]], Any], arguments: list[str]) -> None:
    """Call `task` with the composed settings: once, or for each trial under -m."""

    def run(config: DictConfig) -> Any:
        return task(_plain(config))

    # Hydra reads its arguments from sys.argv, and without this variable prints tracebacks of its own.
    with patch.object(sys, "argv", [sys.argv[0], *arguments]), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            hydra.main(str(CONF), config_name, version_base="1.3")(run)()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(str(error).split("Config search path")[0].strip()) from error
