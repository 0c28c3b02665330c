"""Taking paths and names as they are typed. Hydra would refuse `é` or `=`, and read 2024.10 as 2024.1."""

import os

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

_TEXTS = {"name", "init_from", "run", "data.path", "data.cache", "rank_by.studies"}
_TEXTS |= {"studies", "expression", "labels", "label", "probes", "genesets", "out", "cache"}
_LISTS = {"data.exclude_studies", "rank_by.only", "encoders", "only", "classes"}


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def parsed(argument: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(argument)
    except HydraException:
        return None


def as_typed(argument: str) -> str:
    """The override with its value in quotes, where that is a path or a name that needs them."""
    key, _, value = argument.partition("=")
    if not value or key_of(key) not in _TEXTS | _LISTS:
        return argument
    override = parsed(argument)
    is_list = key_of(key) in _LISTS and value.startswith("[") and value.endswith("]")
    if override and (value[0] in "'\"" or value.endswith(")") or "${" in value or "],[" in value):
        return argument  # it is in Hydra's own grammar
    if is_list:
        has_quotes = override and ("'" in value or '"' in value)
        return argument if has_quotes else f"{key}=[{_items(value[1:-1])}]"
    return f"{key}={_item(value) if os.path.exists(value) else _items(value)}"  # noqa: PTH110


def _items(texts: str) -> str:
    return ",".join(_item(text.strip()) for text in texts.split(",") if text.strip())


def _item(text: str) -> str:
    override = parsed(f"key={text}")
    is_text = override and not override.is_sweep_override() and isinstance(override.value(), str | None)
    return text if is_text and not text.endswith("\\") else quoted(text)
