"""Letting functions that compute in NumPy take torch tensors, on any device."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def takes_tensors(function: Callable[P, T]) -> Callable[P, T]:
    """Tensors among the arguments, alone or in a tuple, arrive as arrays."""

    @wraps(function)
    def with_arrays(*args: P.args, **kwargs: P.kwargs) -> T:
        keywords: Any = {name: _on_host(value) for name, value in kwargs.items()}
        return function(*_on_host(args), **keywords)

    return with_arrays


def _on_host(value: Any) -> Any:
    torch = sys.modules.get("torch")  # slow to import, and whoever has a tensor has done so
    if torch and isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return tuple(map(_on_host, value)) if type(value) is tuple else value
