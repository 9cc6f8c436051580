"""Keys and group values as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template

from pgoptics.db.columns import INTEGER_TYPES, NUMBER_TYPES, Column
from pgoptics.model.templates import join_templates

# A group's text is its value after the prefix. The text for NULL sorts after the prefix, so that group comes last.
_GROUP_PREFIX = "a"
_NULL_GROUP_TEXT = "z"

# The text of these types depends on no setting beyond `TEXT_OUTPUT_SETTINGS`, once a timestamptz is converted to UTC.
_CASTABLE_TYPES = frozenset(
    {*NUMBER_TYPES, "text", "varchar", "bpchar", "name", "citext", "uuid", "bool", "bytea"}
    | {"date", "timestamp", "timestamptz"}
)
# Equal values of these types have equal texts under a deterministic collation. A cast removes the padding of bpchar.
_UNIQUE_TEXT_TYPES = frozenset(
    {*INTEGER_TYPES, "text", "varchar", "bpchar", "name", "uuid", "bool", "bytea"}
    | {"date", "time", "timestamp", "timestamptz"}
)

NORMALIZED_GROUP_TYPES = ("numeric", "float4", "float8", "citext", "bpchar")
"""The types whose equal values can be written differently, but get one text from `build_group_text_sql`."""


@dataclass(frozen=True)
class GroupEquality:
    """How a group column compares, if its equal values can have different texts."""

    base_type: str
    collation: str | None = None
    """The collation, if it is nondeterministic."""
    canonical_texts: str | None = None
    """A JSON object that maps texts in the source to the least text of an equal value, if any differ from that."""


def has_unique_text(column: Column) -> bool:
    """Return whether equal values of `column` are known to have equal texts."""
    return column.type_name in _UNIQUE_TEXT_TYPES and column.nondeterministic_collation is None


def build_key_text_sql(columns: Sequence[Column]) -> Template:
    """Return the text that `optics.key_text` gives, by a plain cast if the types allow: the function is slow per row.

    The query must run under `TEXT_OUTPUT_SETTINGS`.
    """
    is_castable = all(column.type_name in _CASTABLE_TYPES for column in columns)
    fields = [
        _build_utc_text_sql(column) if is_castable and column.type_name == "timestamptz" else t"{column.name:i}"
        for column in columns
    ]
    value = fields[0] if len(fields) == 1 else t"ROW({join_templates(', ', fields):q})"
    return t"{value:q}::text" if is_castable else t"optics.key_text({value:q})"


def build_group_text_sql(column: Column) -> Template:
    """Return the text of a value of `column`, normalized if its type is one of `NORMALIZED_GROUP_TYPES`."""
    match column.type_name:
        case "numeric":
            return t"trim_scale({column.name:i})::text"
        case "float4" | "float8":  # adding 0 turns -0 into 0
            return t"({column.name:i} + 0::{column.type_name:i})::text"
        case "citext":
            return t'lower({column.name:i}::text COLLATE "default")'
        case _:
            return build_key_text_sql([column])


def build_encoded_group_sql(column: Column, equality: GroupEquality | None = None) -> Template:
    """Return the group's text in a form that is never NULL, and whose byte order is the order of the groups."""
    text = build_group_text_sql(column)
    if equality is not None and equality.canonical_texts is not None:
        text = t"coalesce({equality.canonical_texts:l}::jsonb ->> {text:q}, {text:q})"
    return t'coalesce({_GROUP_PREFIX:l} || {text:q}, {_NULL_GROUP_TEXT:l}) COLLATE "C"'


def decode_group_text(encoded_text: str) -> str | None:
    """Convert a result of `build_encoded_group_sql` to the group's text, or to None for the NULL group."""
    return None if encoded_text == _NULL_GROUP_TEXT else encoded_text.removeprefix(_GROUP_PREFIX)


def _build_utc_text_sql(column: Column) -> Template:
    # Setting TimeZone instead would change the meaning of the user's filter and views.
    text = t"({column.name:i} AT TIME ZONE 'UTC')::text || '+00'"
    return t"replace(replace({text:q}, 'infinity+00', 'infinity'), ' BC+00', '+00 BC')"
