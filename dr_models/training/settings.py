"""Checking a run's settings, and comparing them with those of an earlier run."""

from collections.abc import Collection
from copy import deepcopy
from pathlib import Path
from typing import Any

from dr_models import checks
from dr_models.errors import UserError

_SPLIT_SETTINGS = ("split", "validation", "test", "seed", "exclude_studies")


class ChangedRun(UserError):
    """A run was to be resumed with other settings."""


def checked(settings: dict[str, Any]) -> dict[str, Any]:
    """A copy with absolute paths, so that the run can be taken up from any folder."""
    settings = deepcopy(settings)
    data = settings["data"]
    settings["name"] = name = str(settings["name"])
    if not Path(name).parts or Path(name).is_absolute() or ".." in Path(name).parts:
        raise UserError(f"name is {name!r}. Give a folder name; the run lives in checkpoints/<name>.")
    checks.whole("seed", settings["seed"], 0)
    checks.whole("data.seed", data["seed"], 0)
    checks.choice("resume", settings["resume"], (True, False))
    checks.choice("data.split", data["split"], ("sample", "study"))
    checks.choice("data.stream", data["stream"], ("auto", True, False))
    if sum(checks.number(f"data.{part}", data[part], below=1) for part in ("validation", "test")) >= 1:
        raise UserError("data.validation and data.test leave no training samples. Lower them.")
    if not data["cache"]:
        raise UserError("data.cache is empty. Give a folder for what runs share.")
    excluded = data["exclude_studies"] or []
    data["exclude_studies"] = sorted(map(str, excluded if isinstance(excluded, list) else [excluded]))
    for owner, key in ((data, "path"), (data, "cache"), (settings, "init_from")):
        if owner[key] is not None:
            owner[key] = str(Path(str(owner[key])).expanduser().absolute())
    return settings


def refuse_changes(before: dict[str, Any], now: dict[str, Any], free: Collection[str]) -> None:
    """A resumed run must be the same run; only the model's `free` settings and the trainer's may differ."""

    def fixed(settings: dict[str, Any]) -> dict[str, Any]:
        values = {f"model.{key}": value for key, value in settings["model"].items() if key not in free}
        return (
            values | {"seed": settings["seed"]} | {f"data.{k}": settings["data"][k] for k in _SPLIT_SETTINGS}
        )

    old, new = fixed(before), fixed(now)
    keys = ["model.name"] if old["model.name"] != new["model.name"] else list(old | new)
    if changes := [f"{k} was {old.get(k)} and is now {new.get(k)}" for k in keys if old.get(k) != new.get(k)]:
        raise ChangedRun(
            f"Cannot resume {now['name']}: {'; '.join(changes)}. "
            "Restore that, or start a run under a new name, from this one's weights with init_from."
        )
