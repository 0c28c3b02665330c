"""Compiling with numba, once for each install."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import register_jitable

Decorator = Callable[[Callable[..., Any]], Any]

_SHARED: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(fastmath: bool | set[str] = False) -> Decorator:
    """For what Python calls. numba keeps it beside the source, or else in the user's cache folder."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, fastmath=fastmath, **_SHARED)(function)
        except RuntimeError:  # Neither can be written, as in some containers.
            return njit(fastmath=fastmath, **_SHARED)(function)

    return decorate


def helper(fastmath: bool | set[str] = False) -> Decorator:
    """For what only compiled code calls. A way in from Python takes longer to compile than most bodies."""
    return register_jitable(fastmath=fastmath, **_SHARED)
