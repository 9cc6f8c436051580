"""Reading the SQL files of the optics schema: functions, views and migration hooks."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pgoptics.migrations
from pgoptics.errors import PgopticsError

MIGRATIONS_DIRECTORY = Path(pgoptics.migrations.__file__).parent

SQL_DIRECTORIES = (
    "common",
    "access",
    "access/source",
    "access/roles",
    "runs",
    "queue",
    "storage",
    "extraction",
    "extraction/dbscan",
    "extraction/xi",
    "extraction/hdbscan",
    "geometry",
    "format_1",
    "publishing",
    "publishing/targets",
    "assignment",
    "views",
)
"""The directories below migrations/sql, in load order. Views are last, because their functions must already exist."""

_LINE_COMMENT = re.compile(r"--.*")
_ROUTINE_NAME = re.compile(r"CREATE OR REPLACE (?:FUNCTION|PROCEDURE) optics\.(\w+)")
_RELATION_NAME = re.compile(r"^CREATE (?:OR REPLACE VIEW|TABLE) optics\.(\w+)", re.MULTILINE)
_HELPER_DECLARATION = re.compile(r"CREATE OR REPLACE FUNCTION optics\.(_\w+)(.*?)\bLANGUAGE\b", re.DOTALL)


@dataclass(frozen=True)
class SqlFiles:
    """The text of the SQL files."""

    definitions: tuple[str, ...]
    """The functions and views, in load order."""
    hooks: frozendict[str, str]
    """The hooks, by file name without the suffix."""
    digest: str
    """A hash of all of the text."""

    def list_routine_names(self) -> list[str]:
        """Return the names of the functions and procedures."""
        return sorted(name for definition in self.definitions for name in _ROUTINE_NAME.findall(definition))

    def list_relation_names(self, revision_sql: str) -> list[str]:
        """Return the names of the views, and of the tables that `revision_sql` creates."""
        return sorted(name for text in (revision_sql, *self.definitions) for name in _RELATION_NAME.findall(text))

    def hash_helper_declarations(self) -> dict[str, str]:
        """Return a hash of the arguments and the result type of each private function, by function name."""
        return {
            match[1]: _hash_text(" ".join(match[2].split()))
            for definition in self.definitions
            for match in _HELPER_DECLARATION.finditer(_LINE_COMMENT.sub("", definition))
        }


@cache
def read_sql_files(directory: Path = MIGRATIONS_DIRECTORY) -> SqlFiles:
    """Read the files once per process, so that a migration installs the text whose digest the process checks."""
    definitions = tuple(path.read_text(encoding="utf-8") for path in _list_definition_paths(directory / "sql"))
    hooks = frozendict({path.stem: path.read_text(encoding="utf-8") for path in sorted(directory.glob("hooks/*.sql"))})
    return SqlFiles(definitions, hooks, _hash_text("\0".join([*definitions, *hooks.values()])))


def _list_definition_paths(sql_directory: Path) -> list[Path]:
    paths_by_directory: dict[Path, list[Path]] = {sql_directory / name: [] for name in SQL_DIRECTORIES}
    for directory, _, file_names in sql_directory.walk():
        paths = [directory / name for name in sorted(file_names) if name.endswith(".sql")]
        if paths and directory not in paths_by_directory:
            raise PgopticsError(
                f"directory '{directory}' contains SQL files but has no load order",
                hint=f"add it to SQL_DIRECTORIES in {__name__}",
            )
        paths_by_directory[directory] = paths
    return [path for paths in paths_by_directory.values() for path in paths]


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
