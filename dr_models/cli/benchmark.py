"""`dr-models benchmark`."""

from pathlib import Path
from typing import Any

import typer

from dr_models.errors import UserError


def benchmark(context: typer.Context) -> None:
    """Test how well genes, projections and encoders predict classes or a number.

    Settings are Hydra overrides; `--cfg job` lists them. Run the same command again to resume.

    \b
    Examples:
      dr-models benchmark studies=studies/index.tsv 'encoders=[checkpoints/my-ae/encoder]' out=results
      dr-models benchmark expression=study.tsv labels=labels.tsv n_repeats=10 n_permutations=0
    """
    from dr_models.cli.settings import run_with_hydra

    run_with_hydra("benchmark", run, context.args)


def run(config: dict[str, Any]) -> None:
    from dr_models import checks
    from dr_models.benchmark.run import run_benchmark

    if config["out"] is None:
        raise UserError("out is empty. Name a folder for the results.")
    settings = {name: value for name, value in config.items() if name != "overrides"}
    settings |= {name: checks.texts(config[name]) for name in ("encoders", "only")}
    settings |= {
        "expression": checks.texts(config["expression"]) or None,
        "out": Path(str(config["out"]), _trial()),
    }
    settings["cache"] = config["cache"] or Path(str(config["out"]), "cache")  # shared by a sweep's trials
    run_benchmark(**settings)


def _trial() -> str:
    """The number of this trial in a sweep, and "" otherwise."""
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode

    in_sweep = HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN
    return str(HydraConfig.get().job.num) if in_sweep else ""
