"""Keeping large libraries out of commands that do not use them."""

import sys

# pyarrow, pyogrio and numba import these whenever they are installed, which takes longer than a small job.
_UNUSED_LIBRARIES = ("pandas", "geopandas", "shapely", "scipy")


class ImportBlocker:
    """A meta path finder that makes `_UNUSED_LIBRARIES` appear not to be installed.

    A None entry in `sys.modules` is no substitute: compiled extensions take it for the module itself.
    """

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        """Raise for a blocked library, and leave any other module to the next finder."""
        if fullname in _UNUSED_LIBRARIES or (fullname == "pyproj" and _is_importing_pyogrio()):
            raise ModuleNotFoundError(f"No module named {fullname!r}", name=fullname)


def _is_importing_pyogrio() -> bool:
    """Return whether pyogrio is being imported. It probes for pyproj then, but uses it only with geopandas."""
    return "pyogrio" in sys.modules and not hasattr(sys.modules["pyogrio"], "read_arrow")


def block_unused_libraries() -> None:
    """Install the blocker for the rest of the process."""
    sys.meta_path.insert(0, ImportBlocker())
