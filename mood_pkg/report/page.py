"""Filling a page's template. Everything put into one is escaped."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("mood_pkg.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
MOOD_COLOURS = {"negative": "#c2472f", "neutral": "#8a8f98", "positive": "#1f7a8c"}
CLASS_COLOURS = "#7b5ea7", "#5a9a4b", "#d08a1e", "#4c78c9", "#3b4252", "#b0739a", "#8c6d4f"
RATING_COLOUR = "#1f7a8c"


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)
