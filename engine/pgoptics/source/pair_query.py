"""Neighbourhoods by PostGIS's own distances, for the SQL join and for verification."""

from string.templatelib import Template

from pgoptics.db.columnar_fetch import FetchQuery, Field, FieldType
from pgoptics.db.columns import NUMBER_TYPES
from pgoptics.model.templates import join_templates
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.query import Source

CENTER_ALIAS = "pgoptics_center"
"""The alias of the row whose neighbours are selected. The user's filter can see it, so it has a prefix."""

CENTER_KEY_FIELD = "center_key"
NEIGHBOUR_KEY_FIELD = "neighbour_key"
DISTANCE_FIELD = "distance"

_CANDIDATE_ALIAS = "candidate"
_INDEXABLE_GROUP_TYPES = (*NUMBER_TYPES, "text", "varchar", "uuid", "date")


def build_neighbour_query(source: Source, radius: Template) -> Template:
    """Return a lateral subquery for at least the rows within `radius` of `CENTER_ALIAS`.

    Its columns are key, weight, distance, and is_coincident: whether the row equals the center on every axis.
    """
    condition = source.coordinates.build_proximity_sql(CENTER_ALIAS, radius, source.metric)
    is_same_group = t"true"
    if source.group_column is not None:
        is_same_group = t"{SourceColumns.GROUP_TEXT:i} = {CENTER_ALIAS:i}.{SourceColumns.GROUP_TEXT:i}"
        if (
            source.group_column.type_name in _INDEXABLE_GROUP_TYPES
        ):  # redundant, but an index on the column can serve it
            column, value = t"{source.group_column.name:i}", t"{CENTER_ALIAS:i}.{SourceColumns.GROUP_VALUE:i}"
            condition = t"{condition:q} AND ({column:q} = {value:q} OR {column:q} IS NULL AND {value:q} IS NULL)"
    weight = t"1" if source.weight_column is None else t"{SourceColumns.WEIGHT:i}::int8"
    axis_equalities = (t"{alias:i} = {CENTER_ALIAS:i}.{alias:i}" for alias in source.axis_aliases)
    return t"""
    SELECT {SourceColumns.KEY:i} AS key, {weight:q} AS weight, {_build_distance_sql(source):q} AS distance,
        {join_templates(" AND ", axis_equalities):q} AS is_coincident
    FROM ({source.build_usable_query(condition):q}) AS {_CANDIDATE_ALIAS:i}
    WHERE {is_same_group:q}
    OFFSET 0
    """


def list_pair_fields(source: Source) -> list[Field]:
    """Return the fields of `build_pair_fetch`."""
    key_type = FieldType.INTEGER if source.has_integer_key else FieldType.TEXT
    return [
        Field(CENTER_KEY_FIELD, key_type, t"center_key"),
        Field(NEIGHBOUR_KEY_FIELD, key_type, t"neighbour_key"),
        Field(DISTANCE_FIELD, FieldType.FLOAT, t"distance"),
    ]


def build_pair_fetch(source: Source, condition: Template, eps: float, row_limit: int | None) -> FetchQuery:
    """Return the fetch of each ordered pair within `eps`, self-pairs included, whose center satisfies `condition`.

    `row_limit` is a number of pairs that the result is expected to stay below, if there is one.
    """
    radius = t"{eps:l}::float8"
    query = t"""
    SELECT {CENTER_ALIAS:i}.{SourceColumns.KEY:i} AS center_key, neighbour.key AS neighbour_key, neighbour.distance
    FROM ({source.build_usable_query(condition):q}) AS {CENTER_ALIAS:i}
    CROSS JOIN LATERAL ({build_neighbour_query(source, radius):q}) AS neighbour
    WHERE neighbour.distance <= {radius:q}
    """
    if not row_limit:
        return FetchQuery(list_pair_fields(source), query)
    return FetchQuery(list_pair_fields(source), query, t"{query:q} LIMIT {row_limit:l}", row_limit)


def _build_distance_sql(source: Source) -> Template:
    time_differences = []
    if source.time is not None:  # subtracting before scaling keeps equal intervals tied
        interval = t"({_CANDIDATE_ALIAS:i}.{SourceColumns.TIME:i} - {CENTER_ALIAS:i}.{SourceColumns.TIME:i})"
        time_differences.append(source.time.build_scaled_sql(interval))
    return source.coordinates.build_distance_sql(_CANDIDATE_ALIAS, CENTER_ALIAS, source.metric, time_differences)
