"""Classes that the settings name with `_target_`: the model, loggers and callbacks."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytorch_lightning.utilities.exceptions import MisconfigurationException

from dr_models.errors import UserError
from dr_models.imports import import_class

TARGET = "_target_"


@dataclass(frozen=True)
class Component:
    """A class and its arguments. Each rank makes its own object from them."""

    setting: str
    kind: Any
    arguments: Mapping[str, Any]

    def make(self, **defaults: Any) -> Any:
        """`defaults` are given only to a class that takes them."""
        taken = {
            key: value for key, value in defaults.items() if key in inspect.signature(self.kind).parameters
        }
        try:
            return self.kind(**{**taken, **self.arguments})
        except (TypeError, ImportError, MisconfigurationException) as error:
            raise UserError(
                f"The settings under {self.setting} do not fit {self.kind.__name__}: {error}"
            ) from error


def components(setting: str, given: Any, base: type) -> dict[str, Any]:
    """Components or ready objects by name, from one of them, a list, or a mapping. Null ones are left out."""
    if not isinstance(given, Mapping) or TARGET in given:
        given = {str(n): each for n, each in enumerate(given if isinstance(given, list | tuple) else [given])}
    found = {name: each for name, each in given.items() if each}
    for name, each in found.items():
        if isinstance(each, Mapping) and TARGET in each:
            kind = import_class(f"{setting}.{name}.{TARGET}", each[TARGET], base)
            found[name] = Component(f"{setting}.{name}", kind, {k: v for k, v in each.items() if k != TARGET})
        elif not isinstance(each, base | Component):
            raise UserError(
                f"{setting}.{name} is {each!r}. Give it the {TARGET} of a Lightning {base.__name__}."
            )
    return found
