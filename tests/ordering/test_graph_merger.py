"""Merging the graphs of tiles."""

from types import SimpleNamespace

import numpy as np

from pgoptics.runtime.allocator import ArrayAllocator
lazy from pgoptics.kernels.graph.layout import Graph
lazy from pgoptics.kernels.spatial.points import PointAttributes
lazy from pgoptics.ordering.graph_construction import RowGraph, StringBuffers
lazy from pgoptics.ordering.graph_merger import GraphMerger
lazy from pgoptics.ordering.rows.stored_values import StoredValues


def make_tile_graph(key_text):
    """Return two nodes with one-letter keys: one with a record of three words, and one with a negative marker."""
    attributes = PointAttributes(keys=np.array([0, 1]), key_offsets=np.array([0, 2]))
    graph = Graph(np.arange(3, dtype=np.int32), np.array([0, -1]), attributes, site_count=2, edge_count=1)
    strings = StringBuffers(np.frombuffer(key_text, np.uint8).copy(), np.zeros(0, np.uint8))
    stored_values = StoredValues(np.array([[5, 70], [0, 71]]), np.zeros(12, np.uint8))
    return RowGraph(graph, strings, stored_values, np.zeros(1))


def test_merger_shifts_offsets_and_ranks_keys_without_mutating_tiles():
    tiles = [make_tile_graph(b"b\0d\0"), make_tile_graph(b"a\0c\0")]
    merger = GraphMerger(SimpleNamespace(stored_word_count=2, ewkb_bytes=6), ArrayAllocator(), 4, 100)
    for tile in tiles:
        merger.append_graph(tile)
    graph, _, stored_values, _ = merger.build_merged_graph()
    assert stored_values.words.tolist() == [[5, 70], [0, 71], [17, 70], [12, 71]]
    assert graph.record_offsets.tolist() == [0, -1, 3, -1]
    assert graph.attributes.key_offsets.tolist() == [0, 2, 4, 6]
    assert np.argsort(graph.attributes.keys).tolist() == [2, 0, 3, 1]
    assert (graph.site_count, graph.edge_count, len(graph.attributes.weights)) == (4, 2, 0)
    assert tiles[1].graph.record_offsets.tolist() == [0, -1]
    assert tiles[1].graph.attributes.key_offsets.tolist() == [0, 2]
