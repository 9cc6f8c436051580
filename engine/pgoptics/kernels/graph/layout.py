"""The memory layout of the graph that the traversal reads.

The graph has one node for each point, in tree order, so the points of a site are adjacent and in key order. They share
one record of int32 words. It holds all that the traversal needs of the site, so a visit to a spooled graph reads one
page:

    core distance | border distance | border node | core edge count | weighted edge count | core edges | weighted edges

A core edge is only a target, because its reachability is the core distance. A weighted edge is a target and a float64
reachability. A target, like the border node, is the first node of a site, relative to the first node of this site. The
graphs of tiles can therefore be merged by concatenation.
"""

from typing import NamedTuple

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel
from pgoptics.kernels.primitives.intrinsics import write_float64
from pgoptics.kernels.spatial.points import PointAttributes
from pgoptics.runtime.allocator import Array

# Word offsets in a record.
CORE_DISTANCE = 0
BORDER_DISTANCE = 2
BORDER_NODE = 4
CORE_EDGE_COUNT = 5
WEIGHTED_EDGE_COUNT = 6
HEADER_WORDS = 7

# Word offsets in a weighted edge, whose first word is its target.
EDGE_REACHABILITY = 1
WEIGHTED_EDGE_WORDS = 3

# The values of `Graph.record_offsets` for a node without a record.
ISOLATED = -1  # noise with no edges
GHOST = -2  # a halo point, which stands for the node with the same key in the tile that owns it

MAX_NODE_COUNT = 2**31 - 64  # node indexes are int32


class Graph(NamedTuple):
    """The edges that can determine a reachability, with each site's core distance and border."""

    records: Array
    """int32 (words,): the records, in any order."""
    record_offsets: Array
    """int64 (nodes,), in tree order: the offset of the site's record, or `ISOLATED` or `GHOST`."""
    attributes: PointAttributes
    """By node, in tree order."""
    site_count: int
    edge_count: int


@compile_kernel
def shift_record_offsets(record_offsets: Array, shift: int) -> None:
    """Add `shift` to each offset that refers to a record, after the records were appended to a longer array."""
    for node in range(len(record_offsets)):
        record_offsets[node] += shift if record_offsets[node] >= 0 else 0


@compile_inline
def write_header(
    records: Array,
    offset: int,
    core_distance: float,
    border_distance: float,
    border_node: int,
    core_edge_count: int,
    weighted_edge_count: int,
) -> None:
    """Write the header of the record at `offset`."""
    write_float64(records, offset + CORE_DISTANCE, core_distance)
    write_float64(records, offset + BORDER_DISTANCE, border_distance)
    records[offset + BORDER_NODE] = border_node
    records[offset + CORE_EDGE_COUNT] = core_edge_count
    records[offset + WEIGHTED_EDGE_COUNT] = weighted_edge_count


@compile_inline
def write_weighted_edge(records: Array, offset: int, target: int, reachability: float) -> int:
    """Write a weighted edge at `offset`, and return the next offset."""
    records[offset] = target
    write_float64(records, offset + EDGE_REACHABILITY, reachability)
    return offset + WEIGHTED_EDGE_WORDS
