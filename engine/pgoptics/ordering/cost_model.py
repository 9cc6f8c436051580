"""Estimates of the memory that a run needs per row. The constants approximate the kernels' data structures."""

from typing import NamedTuple

from pgoptics.model.options import GraphMethod
from pgoptics.source.query import Source

_VALUE_BYTES = 8  # an int64 or a float64
_STATUS_BYTES = 1
_NODE_BYTES = 52  # a record's header and offset, and its spanning edges
_TREE_NODE_BYTES, _TREE_AXIS_BYTES = 48, 12
_TRAVERSAL_BYTES = 70  # the ordering, the start order and the seed queue

# A core edge takes 4 bytes and a weighted edge 12. The fraction of weighted edges falls as neighbourhoods grow.
_SPARSE_EDGE_BYTES, _DENSE_EDGE_BYTES = 9, 6
_DENSE_NEIGHBOUR_COUNT = 20

_PAIR_BYTES = 36  # two keys and a distance as fetched, and one weighted edge
_TEXT_KEY_RANKING_BYTES = 80  # offsets, ranks and sort buffers for both keys of a pair


class BytesPerRow(NamedTuple):
    """The bytes that one row takes in each phase."""

    fetch: float
    """In a fetched batch."""
    graph: float
    """In the finished graph, with its stored geometry and time."""
    construction: float
    """At the peak of building the graph."""
    traversal: float
    """At the peak of the traversal."""


def estimate_bytes_per_row(
    source: Source, method: GraphMethod, *, text_bytes: int, neighbour_count: float
) -> BytesPerRow:
    """Estimate the sizes for rows with `neighbour_count` edges, whose key and group texts total `text_bytes`."""
    if method is GraphMethod.SQL:
        edge_bytes = _estimate_pair_bytes(text_bytes=text_bytes, has_text_key=not source.has_integer_key)
    else:
        edge_bytes = _SPARSE_EDGE_BYTES if neighbour_count < _DENSE_NEIGHBOUR_COUNT else _DENSE_EDGE_BYTES
    key_count = 1 if source.has_integer_key else 2  # a text is stored as a rank and an offset
    weight_count = 0 if source.weight_column is None else 1
    group_count = 0 if source.group_column is None else 2
    attribute_bytes = _VALUE_BYTES * (key_count + weight_count + group_count)
    stored_bytes = _VALUE_BYTES * source.stored_word_count + source.ewkb_bytes
    graph_bytes = _NODE_BYTES + edge_bytes * neighbour_count + attribute_bytes + text_bytes + stored_bytes
    timestamp_count = 1 if source.time is not None and source.time.is_timestamp else 0
    fetched_value_count = source.axis_count + 1 + weight_count + timestamp_count
    return BytesPerRow(
        fetch=_STATUS_BYTES + _VALUE_BYTES * fetched_value_count + text_bytes + source.ewkb_bytes,
        graph=graph_bytes,
        construction=graph_bytes + _TREE_AXIS_BYTES * source.metric.embedded_axis_count + _TREE_NODE_BYTES,
        traversal=graph_bytes + _TRAVERSAL_BYTES,
    )


def _estimate_pair_bytes(*, text_bytes: int, has_text_key: bool) -> int:
    ranking_bytes = _TEXT_KEY_RANKING_BYTES if has_text_key else 0
    return _PAIR_BYTES + 2 * text_bytes + ranking_bytes
