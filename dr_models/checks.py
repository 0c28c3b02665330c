"""Checking settings early, with the setting named in the error."""

import math
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from dr_models.errors import UserError

T = TypeVar("T")


def whole(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise UserError(f"{name} is {value!r}. Give a whole number, at least {least}.")
    return value


def number(name: str, value: Any, *, zero: bool = False, below: float = math.inf) -> float:
    if type(value) not in (int, float) or not 0 <= value < below or not (value or zero):
        limit = f" and below {below:g}" if below < math.inf else ""
        raise UserError(f"{name} is {value!r}. Give a number {'from' if zero else 'above'} 0{limit}.")
    return float(value)


def widths(name: str, value: Any) -> list[int]:
    """A list of layer sizes; one number is one layer."""
    return [whole(name, width) for width in (value if isinstance(value, list | tuple) else [value])]


def texts(value: Any) -> list[str]:
    """A list of names; one may go without brackets."""
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value]) if item is not None]


def path(value: Any) -> Path | None:
    return None if value is None else Path(str(value)).expanduser().absolute()


def known(given: Any, names: Collection[str], prefix: str) -> None:
    """Check that a group of settings has only these names."""
    if not isinstance(given, Mapping):
        raise UserError(f"{prefix.rstrip('.')} is {given!r}. Give settings by name.")
    if unknown := [name for name in given if name not in names]:
        raise UserError(f"There is no setting {prefix}{unknown[0]}. Choose from {', '.join(names)}.")


def typed(settings: type[T], given: Any, prefix: str) -> T:
    """A dataclass of settings, from a mapping of some of them."""
    known(given, [field.name for field in fields(settings)], prefix)  # type: ignore[arg-type]
    return settings(**given)


def choice(name: str, value: Any, options: Collection[Any]) -> Any:
    if not any(value == option for option in options):
        raise UserError(f"{name} is {value!r}. Choose from {', '.join(str(o).lower() for o in options)}.")
    return value
