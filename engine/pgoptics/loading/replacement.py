"""Replacing an existing table without losing what its owner added to it.

A table that has only what `load` creates is exchanged for the staging table, which is fastest and allows other columns.
Any other table is kept, and its rows are replaced.
"""

from psycopg import sql

from pgoptics.db.catalog import Relation
from pgoptics.db.connection import Connection
from pgoptics.db.identifiers import GEOMETRY_COLUMN, KEY_COLUMN
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.templates import join_templates

RENAME_HINT = t"give another name with {Option.TABLE}"

_COMPATIBLE_TYPES = frozenset({("bigint", "numeric"), ("bigint", "double precision")})
"""Pairs of a loaded column's type and an existing column's. Which type is inferred can vary between two files."""


def validate_replacement(connection: Connection, table: Relation, label: str) -> None:
    """Raise if replacing the rows of `table` could delete other rows, leave some behind, or corrupt a publication."""
    query = t"""
    SELECT 'it has row security' FROM pg_class WHERE oid = {table.oid} AND relrowsecurity
    UNION ALL
    SELECT pg_describe_object('pg_constraint'::regclass, oid, 0) || ' references it'
    FROM pg_constraint
    WHERE confrelid = {table.oid}
    """
    if row := connection.execute(query).fetchone():
        raise InputError(f"cannot replace table {label!r}, because {row[0]}", hint=RENAME_HINT)
    if _is_published(connection, table):
        raise InputError(f"cannot replace table {label!r}, because clusters are published in it", hint=RENAME_HINT)


def find_customization(connection: Connection, table: Relation) -> str | None:
    """Describe a property of `table`, other than its owner and grants, that dropping it would lose."""
    query = t"""
    WITH standard_objects AS (
        SELECT 'pg_constraint'::regclass AS classid, pg_constraint.oid AS objid
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
        WHERE conrelid = {table.oid} AND contype IN ('p', 'n') AND attname = {KEY_COLUMN}
        UNION ALL
        SELECT 'pg_class'::regclass, indexrelid
        FROM pg_index
        JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        JOIN pg_opclass ON pg_opclass.oid = indclass[0]
        WHERE indrelid = {table.oid} AND indnatts = 1 AND indpred IS NULL
            AND attname = {GEOMETRY_COLUMN} AND opcname = 'gist_geometry_ops_2d'
    )
    SELECT replace(pg_describe_object(classid, objid, 0), 'rule _RETURN on ', '')
    FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = {table.oid} AND deptype <> 'i'
        AND (classid, objid) NOT IN (TABLE standard_objects)
    UNION ALL
    SELECT 'parent table ' || inhparent::regclass FROM pg_inherits WHERE inhrelid = {table.oid}
    UNION ALL
    SELECT format('membership in publication %I', pubname)
    FROM pg_publication_tables
    WHERE schemaname = {table.schema} AND tablename = {table.name}
    UNION ALL
    SELECT 'a subscription' FROM pg_subscription_rel WHERE srrelid = {table.oid}
    UNION ALL
    SELECT format('a grant or NOT NULL constraint on column %I', attname)
    FROM pg_attribute
    WHERE attrelid = {table.oid} AND attnum > 0 AND NOT attisdropped
        AND (attacl IS NOT NULL OR (attnotnull AND attname <> {KEY_COLUMN}))
    UNION ALL
    SELECT 'a comment' FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = {table.oid}
    UNION ALL
    SELECT 'a security label' FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = {table.oid}
    UNION ALL
    SELECT 'a delegated grant' FROM pg_class, aclexplode(relacl) WHERE oid = {table.oid} AND grantor <> relowner
    UNION ALL
    SELECT 'storage settings'
    FROM pg_class
    WHERE oid = {table.oid} AND (reloptions IS NOT NULL OR relreplident <> 'd' OR relpersistence <> 'p')
    LIMIT 1
    """
    row = connection.execute(query).fetchone()
    return None if row is None else row[0]


def validate_added_columns(connection: Connection, table: Relation, staging_table: sql.Identifier) -> None:
    """Raise if `table` has values in a column that was added after it was loaded, and that the input lacks."""
    # `load` puts geom last. Without geom, an added column is one that a later transaction than CREATE TABLE wrote.
    loaded_names = list(_fetch_column_types(connection, staging_table))
    query = t"""
    WITH columns AS (
        SELECT attname, attnum, attgenerated, xmin FROM pg_attribute WHERE attrelid = {table.oid} AND NOT attisdropped
    )
    SELECT attname
    FROM columns
    WHERE attnum > 0 AND attgenerated = '' AND attname::text <> ALL ({loaded_names})
        AND coalesce(
            attnum > (SELECT attnum FROM columns WHERE attname = {GEOMETRY_COLUMN}),
            xmin <> (SELECT xmin FROM columns WHERE attname = 'ctid')
        )
    """
    for (name,) in connection.execute(query).fetchall():
        if connection.execute(t"SELECT FROM ONLY {table.identifier:i} WHERE {name:i} IS NOT NULL LIMIT 1").rowcount:
            raise InputError(
                f"cannot replace table {table.name!r}: the values in its added column {name!r} would be lost",
                hint=t"drop that column, or {RENAME_HINT}",
            )


def replace_rows(connection: Connection, table: Relation, staging_table: sql.Identifier, customization: str) -> None:
    """Move the rows of `staging_table` into `table`, in place of its own. Readers see the old rows until the commit."""
    existing_types = _fetch_column_types(connection, table.identifier)
    loaded_types = _fetch_column_types(connection, staging_table)
    for name, loaded_type in loaded_types.items():
        existing_type = existing_types.get(name)
        if existing_type != loaded_type and (loaded_type, existing_type) not in _COMPATIBLE_TYPES:
            raise InputError(
                f"cannot replace table {table.name!r}: it has no column {name!r} of type {loaded_type}, and "
                f"recreating it would lose {customization}",
                hint=t"alter or drop the table, or {RENAME_HINT}",
            )
    columns = join_templates(", ", (t"{name:i}" for name in loaded_types))
    connection.execute(t"""
    DELETE FROM ONLY {table.identifier:i};
    INSERT INTO {table.identifier:i} ({columns:q}) OVERRIDING SYSTEM VALUE SELECT {columns:q} FROM {staging_table:i};
    DROP TABLE {staging_table:i};
    ANALYZE {table.identifier:i}
    """)


def copy_privileges(connection: Connection, table: Relation, staging_table: sql.Identifier) -> None:
    """Give `staging_table` the owner and exactly the grants of `table`, whatever default privileges gave it."""
    staging_name = staging_table.as_string(connection)
    query = t"""
    WITH tables AS (
        SELECT oid = {table.oid} AS is_original, relowner, coalesce(relacl, acldefault('r', relowner)) AS acl
        FROM pg_class
        WHERE oid IN ({table.oid}, {staging_name}::regclass)
    ),
    grants AS (
        SELECT is_original, privilege_type, is_grantable,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM tables, aclexplode(acl)
    )
    SELECT 1 AS step, format('ALTER TABLE %s OWNER TO %s', {staging_name}::text, relowner::regrole)
    FROM tables
    WHERE is_original
    UNION
    SELECT 2, format('REVOKE ALL ON %s FROM %s', {staging_name}::text, grantee) FROM grants
    UNION
    SELECT 3, format('GRANT %s ON %s TO %s', privilege_type, {staging_name}::text, grantee)
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM grants
    WHERE is_original
    ORDER BY step
    """
    statements = [statement for _, statement in connection.execute(query)]
    connection.execute(sql.SQL("; ".join(statements)))


def _is_published(connection: Connection, table: Relation) -> bool:
    # Loading needs neither the optics schema nor access to it. A published table that this role cannot look up is still
    # not dropped, because it has storage settings or constraints of its own.
    access_query = """
    SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = 'optics' AND relname = 'publication'
        AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT')
    """
    query = t"""
    SELECT FROM optics.publication
    WHERE table_schema = {table.schema} AND {table.name}::text IN (table_name, table_name || '_clusters')
    """
    return bool(connection.execute(access_query).rowcount and connection.execute(query).rowcount)


def _fetch_column_types(connection: Connection, table: sql.Identifier) -> dict[str, str]:
    query = t"""
    SELECT attname, format_type(atttypid, atttypmod)
    FROM pg_attribute
    WHERE attrelid = {table.as_string(connection)}::regclass AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
    """
    return dict(connection.execute(query).fetchall())
