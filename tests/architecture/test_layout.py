"""Rules of the source layout that no linter checks."""

import ast
import re
from collections import Counter
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
PACKAGE_DIRECTORY = PROJECT_ROOT / "engine" / "pgoptics"


def list_files(directory, pattern):
    paths = [path for path in directory.rglob(pattern) if path.is_file() and "__pycache__" not in path.parts]
    assert paths
    return paths


def test_directories_have_at_most_20_files():
    paths = [path for name in ("engine", "migrations", "tests") for path in list_files(PROJECT_ROOT / name, "*")]
    file_counts = Counter(path.parent for path in paths)
    assert [directory for directory, file_count in file_counts.items() if file_count > 20] == []


def test_sql_templates_have_at_most_three_positional_arguments():
    paths = list_files(PROJECT_ROOT / "migrations", "*.sql")
    assert [path.name for path in paths if re.search(r"%(?:[4-9]|\d\d)\$", path.read_text())] == []


def test_sql_files_are_named_after_their_documented_function():
    for path in list_files(PROJECT_ROOT / "migrations" / "sql", "*.sql"):
        text = path.read_text()
        assert re.findall(r"CREATE OR REPLACE (?:FUNCTION|PROCEDURE|VIEW) optics\.(\w+)", text) == [path.stem]
        assert re.search(rf"COMMENT ON (?:FUNCTION|PROCEDURE|VIEW) optics\.{path.stem}\b", text), path.name


def test_kernel_modules_have_no_lazy_imports():
    """Numba cannot infer the type of a lazily imported name. The compilation package defines no kernel."""
    paths = [path for path in list_files(PACKAGE_DIRECTORY / "kernels", "*.py") if path.parent.name != "compilation"]
    for path in paths:
        assert not any(getattr(node, "is_lazy", False) for node in ast.walk(ast.parse(path.read_text()))), path.name
