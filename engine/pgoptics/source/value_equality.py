"""Values that are equal although their texts differ, such as the intervals '1 day' and '24 hours'.

The engine compares keys and groups by their text, so it needs to know where that disagrees with GROUP BY.
"""

import json
from collections.abc import Sequence
from string.templatelib import Template

import psycopg

from pgoptics.db.columns import Column
from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.templates import join_templates
from pgoptics.source.key_encoding import (
    NORMALIZED_GROUP_TYPES,
    GroupEquality,
    build_group_text_sql,
    build_key_text_sql,
    has_unique_text,
)
from pgoptics.source.query import Source

MAX_GROUP_VARIANTS = 200_000
"""Every query of a run contains the variants."""


def fetch_group_equality(connection: Connection, source: Source, column: Column) -> GroupEquality | None:
    """Return how the values of the group column compare, or None if comparing their texts is enough."""
    if column.type_name in NORMALIZED_GROUP_TYPES and column.nondeterministic_collation is None:
        return GroupEquality(column.base_type)
    if has_unique_text(column):
        return None
    variants = _fetch_variants(connection, source, [column], build_group_text_sql(column), MAX_GROUP_VARIANTS + 1)
    if variants is None:
        return None
    if len(variants) > MAX_GROUP_VARIANTS:
        raise InputError(
            f"group column {column.name!r} must have at most {MAX_GROUP_VARIANTS:,} values that equal another"
            " with a different text, but has more",
            hint="normalize it in a view, for example with lower()",
        )
    canonical_texts = json.dumps(variants, ensure_ascii=False) if variants else None
    return GroupEquality(column.base_type, column.nondeterministic_collation, canonical_texts)


def validate_key_equality(connection: Connection, source: Source) -> None:
    """Raise `InputError` if two keys are equal although their texts differ. The engine finds identical texts itself."""
    columns = source.key_columns
    if all(map(has_unique_text, columns)):
        return
    if variants := _fetch_variants(connection, source, columns, build_key_text_sql(columns), 1):
        [(variant, canonical_text)] = variants.items()
        raise InputError(
            f"several rows have the key {canonical_text!r}, which equals {variant!r}",
            hint=t"choose columns that identify a row with {Option.KEY}",
        )


def _fetch_variants(
    connection: Connection, source: Source, columns: Sequence[Column], text: Template, row_limit: int
) -> dict[str, str] | None:
    """Map each `text` to the least text of an equal value, if they differ. Return None if a type has no equality."""
    aliases = [f"value_{ordinal}" for ordinal in range(len(columns))]
    values = (t"{column.name:i} AS {alias:i}" for column, alias in zip(columns, aliases, strict=True))
    query = t"""
    SELECT variant, canonical_text
    FROM (
        SELECT min(value_text) AS canonical_text, array_agg(value_text) AS value_texts
        FROM (
            SELECT DISTINCT {join_templates(", ", values):q}, ({text:q}) COLLATE "C" AS value_text
            {source.build_from_sql():q}
        ) AS distinct_texts
        GROUP BY {join_templates(", ", (t"{alias:i}" for alias in aliases)):q}
        HAVING count(*) > 1
    ) AS equal_values
    CROSS JOIN unnest(value_texts) AS variant
    WHERE variant <> canonical_text
    LIMIT {row_limit:l}
    """
    try:
        with connection.transaction():
            return dict(connection.execute(query).fetchall())
    except psycopg.errors.UndefinedFunction:  # json, xml and the geometric types
        return None
