"""Users' text in Markdown files."""

import html
import re


def escaped(text: object) -> str:
    """On one line, with neither HTML nor Markdown's links, images and table cells."""
    return re.sub(r"([\\`*\[\]|])", r"\\\1", html.escape(" ".join(str(text).split()), quote=False))
