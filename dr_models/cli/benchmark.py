"""`dr-models benchmark`."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from dr_models.data.options import StudyOptions
from dr_models.errors import UserError

if TYPE_CHECKING:
    from dr_models.benchmark.index import Collection


def benchmark(context: typer.Context) -> None:
    """Test how well genes, projections and encoders predict binary phenotypes.

    Settings are Hydra overrides; `--cfg job` lists them. Run the same command again to resume.

    \b
    Examples:
      dr-models benchmark studies=studies/index.tsv 'encoders=[checkpoints/my-ae/encoder]' out=results
      dr-models benchmark expression=study.tsv labels=labels.tsv n_repeats=10 n_permutations=0
    """
    from dr_models.cli.settings import run_with_hydra

    run_with_hydra("benchmark", run, context.args)


def run(config: dict[str, Any]) -> None:
    from dr_models.benchmark.naming import latent_names, with_latent_names
    from dr_models.benchmark.run import check_output, score_studies, write_outputs
    from dr_models.benchmark.settings import Settings

    settings = Settings(**{field.name: config[field.name] for field in fields(Settings)})
    if config["out"] is None:
        raise UserError("out is empty. Name a folder for the results.")
    cache = _path(config["cache"] or _path(config["out"]) / "cache")
    out = _path(config["out"]) / _trial()
    check_output(out, config["overwrite"])
    encoders = [_path(folder) for folder in _listed(config["encoders"])]
    names = latent_names(encoders, settings, config["genesets"] and _path(config["genesets"]))
    results = score_studies(_read(config), encoders, settings, cache, config["n_jobs"], config["scheduler"])
    write_outputs(with_latent_names(results, names), settings, out)


def _read(config: dict[str, Any]) -> "Collection":
    from dr_models.benchmark.index import Collection, read_index
    from dr_models.benchmark.studies import read_labelled

    named = {field.name: config[field.name] for field in fields(StudyOptions)}
    options = StudyOptions.of(**named)
    given = {name for name in ("studies", "expression", "labels") if config[name] is not None}
    if given == {"studies"}:
        return read_index(_path(config["studies"]), _listed(config["only"]), options)
    if given - {"labels"} == {"expression"}:
        return Collection([read_labelled(_listed(config["expression"]), options)])
    raise UserError("Give either studies=INDEX, or expression=FILE with labels=FILE or label=ANNOTATION.")


def _trial() -> str:
    """The number of this trial in a sweep, and "" otherwise."""
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode

    in_sweep = HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN
    return str(HydraConfig.get().job.num) if in_sweep else ""


def _path(value: object) -> Path:
    return Path(str(value)).expanduser()


def _listed(value: object) -> list[str]:
    """Lets a single item go without brackets."""
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]
