"""A run's settings: typed, checked once, and never changed."""

import inspect
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger

from dr_models import checks
from dr_models.compendium.settings import DataSettings
from dr_models.errors import UserError
from dr_models.imports import import_class
from dr_models.models.base import EncoderModel
from dr_models.models.catalogue import MODELS, default_arguments, model_name
from dr_models.training.components import TARGET, Component, components
from dr_models.training.trainer import TrainerSettings

_SPLIT_SETTINGS = ("split", "validation", "test", "seed", "exclude_studies", "quantiles")
_HARDWARE = ("accelerator", "devices", "num_nodes", "strategy")
DEFAULT_LOGGERS = {
    "tensorboard": {
        TARGET: "dr_models.training.curves.CurvesFirst",
        "name": "logs",
        "version": "",
        "default_hp_metric": False,
    }
}

_FOLLOW_THE_DATA = {"data.split": "auto", "model.n_latent": None}  # so they fit whatever a run has

Result = dict[str, Any]  # what result.json holds


class Scorer(Protocol):
    """What `rank_by` holds. It comes from the caller, since scoring builds on training."""

    def train_and_score(
        self, settings: "TrainSettings", train: Callable[["TrainSettings"], Result]
    ) -> Result: ...


class ChangedRun(UserError):
    """A run was to be resumed with other settings."""


def made_up_name() -> str:
    return f"run-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class TrainSettings:
    model: Component
    data: DataSettings
    trainer: TrainerSettings
    name: str = field(default_factory=made_up_name)
    seed: int = 0
    resume: bool = False
    init_from: Path | None = None
    rank_by: Scorer | None = None
    logger: Mapping[str, Any] = field(default_factory=DEFAULT_LOGGERS.copy)
    callbacks: Mapping[str, Any] = field(default_factory=dict)
    overrides: Sequence[str] = ()  # of the command line, to be repeated when the run is resumed

    def __post_init__(self) -> None:
        if not (name := Path(str(self.name))).parts or name.is_absolute() or ".." in name.parts:
            raise UserError(
                f"name is {self.name!r}. Give a folder name; the run lives in checkpoints/<name>."
            )
        checks.choice("resume", self.resume, (True, False))
        checked = {
            "name": str(self.name),
            "init_from": checks.path(self.init_from),
            "logger": components("logger", self.logger, Logger),
            "callbacks": components("callbacks", self.callbacks, Callback),
        }
        for key, value in checked.items():
            object.__setattr__(self, key, value)

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> Self:
        """From nested plain values, as Hydra composes them. What is left out takes its default."""
        given = {key: value for key, value in given.items() if not (key == "name" and value is None)}
        seed = checks.whole("seed", given.get("seed", cls.seed), 0)
        groups = {
            "model": _model(given.get("model", {"name": "ae"})),
            "data": checks.typed(DataSettings, {"seed": seed, **given.get("data", {})}, "data."),
            "trainer": TrainerSettings.from_mapping(given.get("trainer", {})),
            "rank_by": _scorer(given.get("rank_by")),
        }
        return checks.typed(cls, given | groups, "")

    def to_mapping(self) -> dict[str, Any]:
        """What config.yaml holds."""
        model = plain(self.model)
        if self.model.kind in MODELS.values():
            del model[TARGET]
        trainer = plain(self.trainer)
        others = trainer.pop("others")
        rank_by = self.rank_by and {TARGET: plain(type(self.rank_by)), **plain(self.rank_by)}
        return plain(self) | {
            "rank_by": rank_by,
            "model": {"name": model_name(self.model.kind), **model},
            "trainer": trainer | others,
        }

    def resuming(self, before: Mapping[str, Any]) -> Self:
        """These settings, for a run that was started with those `before`. It must stay the same run."""
        now, free = self.to_mapping(), {TARGET, *self.model.kind.FREE_ON_RESUME}

        def fixed(settings: Mapping[str, Any]) -> dict[str, Any]:
            model = plain(default_arguments(self.model.kind)) | settings["model"]  # some are newer than a run
            values = {f"model.{key}": value for key, value in model.items() if key not in free}
            values |= {f"data.{key}": settings["data"][key] for key in _SPLIT_SETTINGS}
            return values | {"seed": settings["seed"]}

        old, new = fixed(before), fixed(now)
        new |= {
            key: old[key]
            for key, value in _FOLLOW_THE_DATA.items()
            if new.get(key, "") == value and key in old
        }
        if (old.get("model.standardize"), new.get("model.standardize")) == (True, "auto"):
            old["model.standardize"] = "auto"  # true was the default, and auto starts from the same runs
        keys = ["model.name"] if old["model.name"] != new["model.name"] else list(old | new)
        if changes := [
            f"{k} was {old.get(k)} and is now {new.get(k)}" for k in keys if old.get(k) != new.get(k)
        ]:
            raise ChangedRun(
                f"Cannot resume {self.name}: {'; '.join(changes)}. "
                "Restore that, or start a run under a new name, from this one's weights with init_from."
            )
        return replace(self, init_from=before["init_from"])


def kept_on_resume(earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a run's config.yaml that hold again unless they are given anew, by dotted name.

    Classes are left out, since no file decides what is imported; and the hardware, which may be another.
    """
    left_out = {"model": ("name", TARGET), "trainer": _HARDWARE, "rank_by": (TARGET,)}
    return {
        **{key: earlier[key] for key in ("seed", "init_from")},
        **{f"data.{key}": earlier["data"][key] for key in ("path", *_SPLIT_SETTINGS)},
        **{
            f"{group}.{key}": value
            for group, keys in left_out.items()
            for key, value in (earlier[group] or {}).items()
            if key not in keys
        },
    }


def _model(given: Mapping[str, Any]) -> Component:
    arguments = dict(given)
    name, target = arguments.pop("name", None), arguments.pop(TARGET, None)
    target = target or MODELS[checks.choice("model.name", name, MODELS)]
    kind = import_class(f"model.{TARGET}", target, EncoderModel)
    defaults = default_arguments(kind)
    # A recipe that swaps the class sets the other's arguments to null.
    arguments = {key: value for key, value in arguments.items() if key in defaults or value is not None}
    checks.known(arguments, defaults, "model.")
    model = Component("model", kind, plain(defaults | arguments, strict=True))
    model.make()  # its constructor checks the values
    return model


def _scorer(given: Mapping[str, Any] | None) -> Any:
    if not given or not (given.get("studies") or given.get("only")):
        return None
    arguments = dict(given)
    kind = import_class(f"rank_by.{TARGET}", arguments.pop(TARGET, ""), object)
    return checks.typed(kind, arguments, "rank_by.")


def plain(value: Any, strict: bool = False) -> Any:
    """As values that YAML and checkpoints can hold. Any other object is refused, or named by its class."""
    if isinstance(value, Component):
        value = {TARGET: value.kind, **value.arguments}
    elif is_dataclass(value) and not inspect.isclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item, strict) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, strict) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers
        return value.tolist()
    if value is None or isinstance(value, str | int | float | Path):
        return str(value) if isinstance(value, Path) else value
    if strict:
        raise UserError(
            f"A model's arguments must be numbers, text or lists, so that it loads safely. {value!r} is not."
        )
    kind = value if inspect.isclass(value) else type(value)
    return f"{kind.__module__}.{kind.__qualname__}"
