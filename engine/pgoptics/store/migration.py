"""Creating and upgrading the optics schema, and checking that it matches this version of the package."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from psycopg import errors, sql
from psycopg.rows import dict_row
lazy from alembic import command as alembic_command
lazy from alembic.config import Config as AlembicConfig

from pgoptics.db.connection import Connection, Server, begin_transaction
from pgoptics.errors import PgopticsError
from pgoptics.messages import Option
from pgoptics.store.locks import MIGRATION_LOCK_SQL
from pgoptics.store.sql_files import MIGRATIONS_DIRECTORY, read_sql_files

# Revision files are named NNNN_description.py, so the latest revision is known without importing Alembic.
HEAD_REVISION = max(path.name[:4] for path in (MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))

# As in hooks/merge_format_1_partitions.sql.
_MERGE_BATCH_SIZE = 100
_MIN_UNMERGED_PARTITIONS = 24

_PLACEHOLDER = re.compile(r"@(\w+)@")

# Not to_regclass: the catalog cache can miss a schema that another session has just created.
# Another application's schema can have an alembic_version too.
_VERSION_TABLE_QUERY = """
SELECT FROM pg_class
WHERE relname IN ('alembic_version', 'run_group', 'ordering')
    AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'optics')
HAVING count(*) = 3
"""


@dataclass(frozen=True)
class Grants:
    """The roles that a migration gives access to, in addition to those that have it."""

    reader_roles: Sequence[str] = ()
    writer_roles: Sequence[str] = ()


@dataclass(frozen=True)
class _SchemaVersion:
    revision: str
    sql_digest: str | None
    """The digest of the SQL files that were last installed. Revision 0001 has none."""


def has_schema(connection: Connection) -> bool:
    """Return whether the optics schema exists. Raise if its revision or its SQL functions are not this package's."""
    version = _fetch_schema_version(connection)
    if version is None:
        return False
    if version.revision != HEAD_REVISION:
        raise PgopticsError(
            f"the optics schema is at version {version.revision}, but this pgoptics requires {HEAD_REVISION}",
            hint="run `pgoptics migrate`",
        )
    if version.sql_digest != read_sql_files().digest:
        raise PgopticsError(
            "the SQL functions in the optics schema differ from those of this pgoptics", hint="run `pgoptics migrate`"
        )
    return True


def ensure_schema(connection: Connection) -> None:
    """Create the schema on first use, and reject one of another version. `connection` must not be in a transaction."""
    if has_schema(connection):
        return
    with begin_transaction(connection):
        connection.execute(MIGRATION_LOCK_SQL)
        if not has_schema(connection):
            connection.execute(_build_migration_sql(connection, Grants()))


def ensure_writable_schema(connection: Connection) -> None:
    """Call `ensure_schema`, and reject a role that has only read access."""
    ensure_schema(connection)
    connection.execute("SELECT optics._require_writer()")


def migrate_schema(server: Server, grants: Grants) -> None:
    """Create or upgrade the schema, and apply `grants`."""
    with server.open_connection("migrate") as connection:
        for script in _list_merge_scripts(connection):
            with begin_transaction(connection):
                connection.execute(script)
        with begin_transaction(connection):
            connection.execute(MIGRATION_LOCK_SQL)
            connection.execute(_build_migration_sql(connection, grants))


def build_migration_script(server: Server, grants: Grants, *, is_full: bool) -> str:
    """Return the SQL that `migrate_schema` would execute on this database, or with `is_full` on a new one."""
    with server.open_connection("migrate") as connection:
        migration_script = f"{MIGRATION_LOCK_SQL}\n\n{_build_migration_sql(connection, grants, is_full=is_full)}"
        scripts = [migration_script] if is_full else [*_list_merge_scripts(connection), migration_script]
    return "\n\n".join(f"BEGIN;\n\n{script}\n\nCOMMIT;" for script in scripts)


@cache
def render_revisions(current_revision: str | None, target_revision: str = HEAD_REVISION) -> str:
    """Return the SQL of the Alembic revisions after `current_revision`, up to and including `target_revision`."""
    if current_revision == target_revision:
        return ""
    output = io.StringIO()
    config = AlembicConfig(output_buffer=output)
    config.set_main_option("script_location", "pgoptics.migrations:")
    revision_range = f"{current_revision}:{target_revision}" if current_revision else target_revision
    alembic_command.upgrade(config, revision_range, sql=True)
    return output.getvalue()


def _fetch_schema_version(connection: Connection) -> _SchemaVersion | None:
    if not connection.execute(_VERSION_TABLE_QUERY).rowcount:
        return None
    try:
        # All columns, because which of them exist depends on the revision.
        row = connection.cursor(row_factory=dict_row).execute("TABLE optics.alembic_version").fetchone()
    except errors.InsufficientPrivilege:
        raise PgopticsError(
            "this role has no access to the optics schema",
            hint="an administrator grants it with `pgoptics migrate --grant-read ROLE` or `--grant-write ROLE`",
        ) from None
    if row is None:
        return None
    version = _SchemaVersion(row["version_num"], row.get("sql_digest"))
    if version.revision > HEAD_REVISION:
        raise PgopticsError(
            f"the optics schema is at version {version.revision}, but this pgoptics supports at most {HEAD_REVISION}",
            hint="upgrade pgoptics",
        )
    return version


def _list_merge_scripts(connection: Connection) -> list[str]:
    """Return the transactions that leave a format 1 schema with no more partitions than one transaction can lock."""
    version = _fetch_schema_version(connection)
    if version is None or version.revision != "0001":
        return []
    [(partition_count,)] = connection.execute("""
    SELECT count(*)
    FROM pg_inherits
    JOIN pg_class ON oid = inhrelid
    WHERE inhparent = 'optics.ordering'::regclass AND starts_with(relname, 'ordering_')
    """)
    hooks = read_sql_files().hooks
    script = "\n".join([MIGRATION_LOCK_SQL, hooks["set_schema_owner"], hooks["merge_format_1_partitions"]])
    return [script] * ((partition_count - _MIN_UNMERGED_PARTITIONS) // _MERGE_BATCH_SIZE)


def _build_migration_sql(connection: Connection, grants: Grants, *, is_full: bool = False) -> str:
    """Return the script that upgrades this database, or with `is_full` one that has no optics schema."""
    files = read_sql_files()
    postgis_schema, is_postgis_installed = _locate_postgis(connection)
    version = None if is_full else _fetch_schema_version(connection)
    revision = version.revision if version else None
    statements = [
        "SET LOCAL quote_all_identifiers = off;\nSET LOCAL check_function_bodies = off;",
        files.hooks["require_empty_schema"] if revision is None else "",
        files.hooks["install_postgis"] if is_full or not is_postgis_installed else "",
        "SET LOCAL search_path = pg_catalog, @postgis@;",
        files.hooks["set_schema_owner"],
        files.hooks["record_existing_relations"],
        render_revisions(revision),
        files.hooks["rename_changed_helpers"],
        # Functions and views hold no state, so every migration replaces them.
        *files.definitions,
        files.hooks["set_row_security"],
        files.hooks["index_format_1_runs"] if revision == "0001" else "",
        files.hooks["reset_privileges"],
        "@grants@",
        # After the grants, and before the obsolete helpers are dropped, because all of their privileges count.
        files.hooks["grant_helper_access"],
        # After the definitions and policies, which move their dependencies to the current helpers.
        files.hooks["drop_obsolete_helpers"],
        files.hooks["record_installed_sql"],
    ]
    placeholder_values = {
        "sql_digest": files.digest,
        "declaration_digests": json.dumps(files.hash_helper_declarations(), indent=4),
        "routine_names": f"{{{', '.join(files.list_routine_names())}}}",
        "relation_names": f"{{{', '.join(files.list_relation_names(render_revisions(None)))}}}",
        "postgis": postgis_schema,
        "grants": _build_grant_sql(connection, grants),
    }
    script = "\n\n".join(statement.strip() for statement in statements if statement)
    # In one pass, because the name of a role or a schema can resemble a placeholder.
    return _PLACEHOLDER.sub(lambda match: placeholder_values.get(match[1], match[0]), script)


def _build_grant_sql(connection: Connection, grants: Grants) -> str:
    statements = (
        t"SELECT optics._admit_role(quote_ident({role:l})::regrole, is_writer => {is_writer:l});"
        for roles, is_writer in ((grants.reader_roles, False), (grants.writer_roles, True))
        for role in roles
    )
    return "\n".join(sql.as_string(statement, connection) for statement in statements)


def _locate_postgis(connection: Connection) -> tuple[str, bool]:
    """Return the quoted name of the schema that PostGIS is in or will be installed in, and whether it is installed."""
    query = """
    SELECT nspname
    FROM pg_extension
    JOIN pg_namespace AS namespace ON namespace.oid = extnamespace
    WHERE extname = 'postgis'
    """
    row = connection.execute(query).fetchone()
    if row is None and not connection.execute("SELECT FROM pg_available_extensions WHERE name = 'postgis'").rowcount:
        raise PgopticsError(
            "PostGIS is not installed on this server", hint=t"install it, or choose another server with {Option.DSN}"
        )
    return sql.Identifier(row[0] if row else "public").as_string(connection), row is not None
