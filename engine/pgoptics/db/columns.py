"""The columns of a relation, and looking them up by the names that a user gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pgoptics.db.catalog import Relation
from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.messages import Option

INTEGER_TYPES = ("int2", "int4", "int8")
NUMBER_TYPES = (*INTEGER_TYPES, "float4", "float8", "numeric")
TIME_TYPES = ("timestamptz", "timestamp", "date", "time", "interval")
GEOMETRY_TYPES = ("geometry", "geography")

_MAX_LISTED_COLUMNS = 20


@dataclass(frozen=True)
class Column:
    """A column of a relation."""

    name: str
    declared_type: str
    type_name: str
    """`pg_type.typname` of the base type beneath any domain; "text" for an enum."""
    base_type: str
    """That base type with its modifier, as `format_type` writes it."""
    key_ordinal: int | None
    """The column's position in the primary key or, failing that, in the narrowest unique index."""
    nondeterministic_collation: str | None = None
    """The qualified name of its collation, if that treats different strings as equal."""

    @property
    def modifier(self) -> str | None:
        """The type modifier that ends the base type, such as "Point,4326"."""
        match = re.search(r"\(([\w,]+)\)$", self.base_type)
        return match[1] if match else None

    @property
    def declared_geometry(self) -> tuple[str, int]:
        """The geometry type and SRID in the type modifier, such as ("Point", 4326); by default ("Geometry", 0)."""
        geometry_type, _, srid = (self.modifier or "Geometry").partition(",")
        return geometry_type, int(srid or 0)


@dataclass(frozen=True)
class ColumnSet:
    """The columns of a relation, which error messages call `relation_label`."""

    columns: Sequence[Column]
    relation_label: str

    def get_column(
        self, name: str, option: Option, *, type_names: Sequence[str] = (), type_description: str = ""
    ) -> Column:
        """Return the column that `option` names, matching exactly or else in any letter case."""
        matches = [column for column in self.columns if column.name == name]
        matches = matches or [column for column in self.columns if column.name.lower() == name.lower()]
        if len(matches) != 1:
            raise InputError(
                t"{self.relation_label} has no column {name!r} for {option}",
                hint=f"choose from {_format_names(self.columns)}",
            )
        [column] = matches
        if type_names and column.type_name not in type_names:
            raise InputError(
                t"{option} must be {type_description}, but column {name!r} is {column.declared_type}",
                hint="name another column",
            )
        return column

    def get_key_columns(self, names: Sequence[str] | None) -> tuple[Column, ...]:
        """Return the named columns or, by default, those of the primary key or a unique index."""
        if names:
            return tuple(dict.fromkeys(self.get_column(name, Option.KEY) for name in names))
        key_columns = [column for column in self.columns if column.key_ordinal is not None]
        if not key_columns:
            raise InputError(
                f"{self.relation_label} has no primary key",
                hint=t"name the columns that identify a row with {Option.KEY}",
            )
        return tuple(sorted(key_columns, key=lambda column: column.key_ordinal or 0))

    def get_geometry_column(self, name: str | None) -> Column:
        """Return the named geometry or geography column or, by default, the only one."""
        if name is not None:
            return self.get_column(
                name, Option.GEOM, type_names=GEOMETRY_TYPES, type_description="a geometry or geography"
            )
        matches = [column for column in self.columns if column.type_name in GEOMETRY_TYPES]
        if not matches:
            raise InputError(
                f"{self.relation_label} has no geometry column", hint=t"name numeric columns with {Option.COLUMNS}"
            )
        if len(matches) > 1:
            raise InputError(
                f"{self.relation_label} has several geometry columns ({_format_names(matches)})",
                hint=t"choose one with {Option.GEOM}",
            )
        return matches[0]


def fetch_columns(connection: Connection, relation: Relation, relation_label: str) -> ColumnSet:
    """Read the columns of `relation` from the catalog."""
    query = t"""
    WITH RECURSIVE column_types AS (
        SELECT attnum, attname, atttypid AS type_oid, atttypmod AS modifier, attcollation,
            format_type(atttypid, atttypmod) AS declared_type
        FROM pg_attribute
        WHERE attrelid = {relation.oid}::oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod, attcollation, declared_type
        FROM column_types JOIN pg_type ON oid = type_oid
        WHERE typtype = 'd'
    ),
    preferred_key AS (
        SELECT (indkey::int2[])[:indnkeyatts - 1] AS attnums
        FROM pg_index
        WHERE indrelid = {relation.oid}::oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
        ORDER BY indisprimary DESC, indnkeyatts, indkey::int2[]
        LIMIT 1
    )
    SELECT attname, declared_type, CASE typtype WHEN 'e' THEN 'text' ELSE typname END, format_type(type_oid, modifier),
        array_position((SELECT attnums FROM preferred_key), attnum),
        (
            SELECT collnamespace::regnamespace || '.' || quote_ident(collname)
            FROM pg_collation
            WHERE pg_collation.oid = attcollation AND NOT collisdeterministic
        )
    FROM column_types JOIN pg_type ON oid = type_oid
    WHERE typtype <> 'd'
    ORDER BY attnum
    """
    return ColumnSet([Column(*row) for row in connection.execute(query)], relation_label)


def _format_names(columns: Sequence[Column]) -> str:
    names = ", ".join(repr(column.name) for column in columns[:_MAX_LISTED_COLUMNS])
    return f"{names}, ..." if len(columns) > _MAX_LISTED_COLUMNS else names
