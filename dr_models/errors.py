"""Mistakes that a user can put right."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from types import ModuleType


class UserError(ValueError):
    """Bad input or settings. The message names the file or setting, the cause and the way out."""


@contextmanager
def errors_in(source: object) -> Iterator[None]:
    """Name the `source` in front of any UserError from code that does not know it."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{source}: {error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs the '{extra}' extra ({error}). Run: pip install 'dr-models[{extra}]'"
        ) from error


def examples(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    shown = [str(name) for name in islice(names, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")
