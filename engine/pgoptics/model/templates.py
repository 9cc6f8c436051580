"""Joining t-strings, for packages that compose SQL or messages without importing psycopg."""

from collections.abc import Iterable
from string.templatelib import Interpolation, Template


def join_templates(separator: str, templates: Iterable[Template]) -> Template:
    """Concatenate `templates` with the literal text `separator` between them, as `str.join` does."""
    parts: list[str | Interpolation[object]] = []
    for index, template in enumerate(templates):
        if index:
            parts.append(separator)
        parts.extend(template)
    return Template(*parts)
