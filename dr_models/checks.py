"""Checking settings early, with the setting named in the error."""

import math
from collections.abc import Collection
from typing import Any

from dr_models.errors import UserError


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
    return [whole(name, width) for width in (value if isinstance(value, list) else [value])]


def choice(name: str, value: Any, options: Collection[Any]) -> Any:
    if not any(value == option for option in options):
        raise UserError(f"{name} is {value!r}. Choose from {', '.join(str(o).lower() for o in options)}.")
    return value
