"""Sorting the start nodes, linking ghosts, and detecting duplicate keys."""

import copy
import pickle

import numpy as np
import pytest

from pgoptics import InputError
from pgoptics.kernels.graph.layout import GHOST, ISOLATED, Graph
from pgoptics.kernels.spatial.points import PointAttributes
from pgoptics.kernels.traversal.start_order import DuplicateKeyError, compute_start_order
from pgoptics.runtime.allocator import ArrayAllocator


def sort_nodes(keys, record_offsets):
    graph = Graph(np.zeros(0, np.int32), np.array(record_offsets), PointAttributes(np.array(keys)), 0, 0)
    return compute_start_order(graph, ArrayAllocator())


def test_start_order_links_ghosts_to_owners():
    start_order = sort_nodes([30, 10, 30, 20], [GHOST, 0, 7, ISOLATED])
    assert start_order.keys.tolist() == [10, 20, 30]
    assert start_order.nodes.tolist() == [1, ~3, 2]
    assert start_order.links.tolist() == [~2, 0, 0, 0]


def test_start_order_rejects_duplicate_key():
    with pytest.raises(DuplicateKeyError) as raised:
        sort_nodes([1, 5, 5], [0, 7, ISOLATED])
    assert raised.value.node in (1, 2)


def test_start_order_rejects_ghosts_without_owner():
    with pytest.raises(InputError, match="different rows to different tiles"):
        sort_nodes([1, 5, 5], [0, GHOST, GHOST])


@pytest.mark.parametrize("clone", [copy.copy, lambda error: pickle.loads(pickle.dumps(error))], ids=["copy", "pickle"])
def test_duplicate_key_error_survives_cloning(clone):
    error = DuplicateKeyError(7)
    cloned = clone(error)
    assert (type(cloned), cloned.node, str(cloned), cloned.message) == (DuplicateKeyError, 7, str(error), error.message)
