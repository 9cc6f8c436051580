"""The storage of points and their attributes."""

import numpy as np

from pgoptics.kernels.spatial.kd_tree import build_tree
from pgoptics.kernels.spatial.points import allocate_points
from pgoptics.runtime.allocator import ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool


def test_allocate_points_stores_only_requested_attributes():
    points = allocate_points(5, 2, ArrayAllocator(), has_groups=True)
    lengths = {name: len(values) for name, values in points.attributes._asdict().items()}
    assert lengths == {"keys": 5, "weights": 0, "groups": 5, "key_offsets": 0, "group_offsets": 5}
    assert (points.size, len(points.is_halo), len(points.attribute_matrix)) == (5, 0, 3)


def test_build_tree_permutes_every_attribute():
    allocator = ArrayAllocator()
    points = allocate_points(200, 2, allocator, has_text_keys=True, has_weights=True, has_groups=True, has_halo=True)
    points.coordinates[:, :200] = np.random.default_rng(0).integers(0, 6, (2, 200))
    keys, *other_attributes = *points.attributes, points.is_halo
    keys[:] = np.arange(200)
    for modulus, values in enumerate(other_attributes, start=2):
        values[:] = keys % modulus
    build_tree(points, 3, allocator, ThreadPool())
    assert keys.tolist() != list(range(200))
    assert sorted(keys) == list(range(200))
    assert np.all(np.diff(points.attributes.groups) >= 0)
    for modulus, values in enumerate(other_attributes, start=2):
        np.testing.assert_array_equal(values, keys % modulus)
