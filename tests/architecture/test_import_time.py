"""Large libraries are imported only by the code that uses them. import-linter checks the import directions."""

import subprocess
import sys

import pytest

OPTIONAL_AT_START = {"numba", "sqlalchemy", "alembic", "pandas", "pyarrow", "matplotlib", "distributed", "rattler"}


@pytest.mark.parametrize(
    ("module", "excluded_libraries"),
    [
        ("cli.main", {"numpy", "psycopg", "rich", *OPTIONAL_AT_START}),
        ("api.connect", {"numpy", *OPTIONAL_AT_START}),
        ("ordering.pipeline", OPTIONAL_AT_START),
    ],
)
def test_import_does_not_load_large_libraries(module, excluded_libraries):
    code = f"import sys, pgoptics.{module}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert f"pgoptics.{module}" in modules
    assert excluded_libraries.isdisjoint(modules)
