"""Concatenating the graphs of tiles. Importing this module loads numba."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from pgoptics.kernels.graph.layout import Graph, shift_record_offsets
from pgoptics.kernels.primitives.string_arrays import rank_strings
from pgoptics.kernels.spatial.points import EMPTY_ATTRIBUTE, PointAttributes
from pgoptics.ordering.graph_construction import CHUNK_LENGTH, RowGraph, StringBuffers, validate_node_count
from pgoptics.ordering.rows.stored_values import StoredValues
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder
from pgoptics.source.column_buffers import EXPECTED_TEXT_BYTES
from pgoptics.source.query import Source

_CAPACITY_MARGIN = 1.1


class GraphMerger:
    """Appends the graphs of tiles, in any order and from any thread. Halo points remain in the result as ghosts."""

    def __init__(
        self, source: Source, allocator: ArrayAllocator, expected_node_count: float, bytes_per_node: float
    ) -> None:
        expected_bytes = expected_node_count * bytes_per_node
        # Tiles have priority for memory. Unless the merged graph fits beside them, it is spooled from the start.
        reserved_fraction = 0.0 if expected_bytes < allocator.budget / 4 else 1.0

        def make_builder(dtype: DTypeLike, expected_size: float) -> ArrayBuilder:
            return ArrayBuilder(allocator, dtype, _CAPACITY_MARGIN * expected_size, reserved_fraction=reserved_fraction)

        self._allocator = allocator
        self._records = make_builder(np.int32, expected_bytes / 4)
        self._record_offsets = make_builder(np.int64, expected_node_count)
        self._integer_keys = make_builder(np.int64, expected_node_count)
        self._weights = make_builder(np.int64, expected_node_count)
        self._key_buffer = make_builder(np.uint8, EXPECTED_TEXT_BYTES * expected_node_count)
        self._key_offsets = make_builder(np.int64, expected_node_count)
        self._group_buffer = make_builder(np.uint8, EXPECTED_TEXT_BYTES * expected_node_count)
        self._group_offsets = make_builder(np.int64, expected_node_count)
        self._stored_word_count = source.stored_word_count
        self._stored_words = make_builder(np.int64, source.stored_word_count * expected_node_count)
        self._geometry_buffer = make_builder(np.uint8, source.ewkb_bytes * expected_node_count)
        self._densities: list[Array] = []
        self._site_count = 0
        self._edge_count = 0
        self._lock = threading.Lock()

    def append_graph(self, tile_graph: RowGraph) -> None:
        """Append a copy of `tile_graph`. The ranks of its strings are dropped, because they hold only within it."""
        graph, strings = tile_graph.graph, tile_graph.strings
        with self._lock:
            validate_node_count(self._record_offsets.size + len(graph.record_offsets))
            records_start = self._records.append_values(graph.records)
            _append_shifted(self._record_offsets, graph.record_offsets, shift_record_offsets, records_start)
            keys_start = self._key_buffer.append_values(strings.keys)
            _append_shifted(self._key_offsets, graph.attributes.key_offsets, _shift_string_offsets, keys_start)
            groups_start = self._group_buffer.append_values(strings.groups)
            _append_shifted(self._group_offsets, graph.attributes.group_offsets, _shift_string_offsets, groups_start)
            if not len(strings.keys):
                self._integer_keys.append_values(graph.attributes.keys)
            self._weights.append_values(graph.attributes.weights)
            self._append_stored_values(tile_graph.stored_values)
            self._densities.append(tile_graph.densities)
            self._site_count += graph.site_count
            self._edge_count += graph.edge_count

    def build_merged_graph(self) -> RowGraph:
        """Return the merged graph, with its strings ranked again. The merger must not be used afterwards."""
        strings = StringBuffers(self._key_buffer.build_array(), self._group_buffer.build_array())
        key_offsets = self._key_offsets.build_array()
        group_offsets = self._group_offsets.build_array()
        keys = self._compute_ranks(strings.keys, key_offsets) if len(key_offsets) else self._integer_keys.build_array()
        attributes = PointAttributes(
            keys=keys,
            weights=self._weights.build_array(),
            groups=self._compute_ranks(strings.groups, group_offsets) if len(group_offsets) else EMPTY_ATTRIBUTE,
            key_offsets=key_offsets,
            group_offsets=group_offsets,
        )
        graph = Graph(
            records=self._records.build_array(),
            record_offsets=self._record_offsets.build_array(),
            attributes=attributes,
            site_count=self._site_count,
            edge_count=self._edge_count,
        )
        stored_words = self._stored_words.build_array().reshape(-1, self._stored_word_count)
        stored_values = StoredValues(stored_words, self._geometry_buffer.build_array())
        return RowGraph(graph, strings, stored_values, np.concatenate(self._densities))

    def _append_stored_values(self, stored_values: StoredValues) -> None:
        buffer_start = self._geometry_buffer.append_values(stored_values.geometry_buffer)
        for start in range(0, len(stored_values.words), CHUNK_LENGTH):
            words = stored_values.words[start : start + CHUNK_LENGTH].copy()
            words[:, 0] += buffer_start  # 0 if the first word is x, because the buffer then stays empty
            self._stored_words.append_values(words.ravel())

    def _compute_ranks(self, string_buffer: Array, offsets: Array) -> Array:
        ranks = self._allocator.allocate_zeros(len(offsets), np.int64, reserved_fraction=0.5)
        rank_strings(string_buffer, offsets, ranks, self._allocator)
        return ranks


def _append_shifted(
    builder: ArrayBuilder, offsets: Array, shift_offsets: Callable[[Array, int], None], shift: int
) -> None:
    for start in range(0, len(offsets), CHUNK_LENGTH):
        chunk = offsets[start : start + CHUNK_LENGTH].copy()
        shift_offsets(chunk, shift)
        builder.append_values(chunk)


def _shift_string_offsets(offsets: Array, shift: int) -> None:
    offsets += shift
