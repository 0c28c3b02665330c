"""Training an encoder in one call."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import yaml

from dr_models import checks
from dr_models.compendium.settings import DataSettings
from dr_models.compendium.source import as_compendium
from dr_models.encoder.transformer import Encoder, load_encoder
from dr_models.errors import UserError
from dr_models.evaluation.run import evaluate_run
from dr_models.imports import CONF
from dr_models.models.catalogue import MODELS, model_name
from dr_models.storage.cache import Cache
from dr_models.sweeps.rank_by import RankBy
from dr_models.training.components import TARGET
from dr_models.training.folder import RUNS, RunFolder
from dr_models.training.run import train
from dr_models.training.settings import TrainSettings, kept_on_resume


def train_encoder(
    data: object, model: str | type = "ae", name: str | None = None, **settings: Any
) -> Encoder:
    """Train, evaluate and export an encoder, as `dr-models train` and `dr-models evaluate` do.

    Parameters
    ----------
    data : path, DataFrame or AnnData
        A compendium, anything that `load_study` takes, or what it returns.
    model : {"ae", "ae_plain", "avae", "cica", "pca", "programs"} or a model's class
        What to train.
    name : str, optional
        The run lives in checkpoints/<name>. It is made up if left out.
    **settings
        The model's arguments, such as `n_latent=64`; those of CompendiumDataModule, such as `split="study"`;
        `seed`, `recipe`, `resume` and `init_from`; `trainer` and `rank_by`, as dictionaries; and Lightning's
        `logger` and `callbacks`. A resumed run keeps what is not given again, except for its hardware, its
        loggers and its callbacks.

    Returns
    -------
    Encoder
        As `load_encoder` gives it. The run's metrics.json and report.html lie beside `frozen.folder`.
    """
    model = model_name(model) if isinstance(model, type) and model in MODELS.values() else model
    config = _recipe(settings.pop("recipe", None), model)
    if settings.get("logger") is True:  # Lightning's word for its default
        del settings["logger"]
    if settings.get("resume") and (RUNS / str(name) / "config.yaml").is_file():
        for setting, value in kept_on_resume(RunFolder(RUNS / str(name)).settings()).items():
            group, _, key = setting.rpartition(".")
            (config[group] if group else config)[key] = value
    for key in (field.name for field in fields(TrainSettings) if field.name in settings):
        value = settings.pop(key)
        if (is_group := isinstance(config.get(key), dict)) and not isinstance(value, Mapping):
            raise UserError(f"{key} is {value!r}. Give its settings as a dictionary.")
        config[key] = {**config[key], **value} if is_group else value
    config["data"] |= {f.name: settings.pop(f.name) for f in fields(DataSettings) if f.name in settings}
    config["model"] |= settings
    cache = checks.typed(DataSettings, config["data"], "data.").cache
    config["data"]["path"] = as_compendium(data, Cache(cache))
    checked = TrainSettings.from_mapping(config | {"name": name})
    run = RUNS.absolute() / train(checked)["name"]
    if not checked.rank_by:  # which evaluates it
        evaluate_run(run, cache, accelerator=checked.trainer.accelerator)
    return load_encoder(run / "encoder")


def _recipe(recipe: str | None, model: str | type) -> dict[str, Any]:
    """The groups of settings that Hydra would compose from conf/recipe."""
    is_built_in = isinstance(model, str) and checks.choice("model", model, MODELS)
    config: dict[str, Any] = {"data": {}, "trainer": {}, "rank_by": {TARGET: RankBy}}
    config["model"] = {"name" if is_built_in else TARGET: model}
    if recipe is None:
        return config
    checks.choice("recipe", recipe, [path.stem for path in (CONF / "recipe").glob("*.yaml")])
    for path in (CONF / "recipe" / f"{recipe}.yaml", CONF / "recipe" / recipe / f"{model}.yaml"):
        groups = yaml.safe_load(path.read_bytes()) if path.is_file() else {}
        for default in groups.pop("defaults", []):
            if model == "ae" and "override /model" in default:
                config["model"]["name"] = default["override /model"]
        for group, values in groups.items():
            config[group] |= values
    return config
