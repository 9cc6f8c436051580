"""Importing the libraries that extras install."""

from importlib import import_module
from types import ModuleType

from pgoptics.errors import MissingExtra


def import_optional_dependency(module_name: str, extra: str) -> ModuleType:
    """Import a third-party module, or raise `MissingExtra` naming the `extra` that installs it."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed",
            hint=f'install pgoptics with its "{extra}" extra (in a clone: pip install ".[{extra}]")',
        ) from error
