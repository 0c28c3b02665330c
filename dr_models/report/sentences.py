"""Lists and counts as they read in a sentence."""

from collections.abc import Iterable


def listed(names: Iterable[str]) -> str:
    """As in "a, b and c"."""
    words = list(names)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in "1 study" and "2 studies"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
