"""A sample of local densities, from which a run recommends better parameters."""

import math

import numpy as np

from pgoptics.kernels.distance import KernelParameters, convert_to_distances
from pgoptics.kernels.graph.core_distances import sample_reduced_cores
from pgoptics.kernels.spatial.kd_tree import Tree
from pgoptics.kernels.spatial.points import Points
from pgoptics.runtime.allocator import Array, ArrayAllocator

DENSITY_DTYPE = np.dtype(
    [
        ("core_distance", np.float64),  # a kernel distance, computed with an infinite ε
        ("site_weight", np.float64),  # the total weight of the points that coincide with the sampled one
        ("sample_weight", np.float64),  # the number of points that the sampled one represents
    ]
)
_MAX_SAMPLE_SIZE = 256


def sample_densities(
    points: Points, tree: Tree, parameters: KernelParameters, scratch: Array, allocator: ArrayAllocator
) -> Array:
    """Return a DENSITY_DTYPE array for points evenly spaced in tree order, without halo points.

    `scratch` is float64 (at least sites,), and is overwritten.
    """
    stride = max(1, points.size / _MAX_SAMPLE_SIZE)
    sampled_points = (np.arange(min(points.size, _MAX_SAMPLE_SIZE)) * stride).astype(np.int32)
    if len(points.is_halo):
        sampled_points = sampled_points[points.is_halo[sampled_points] == 0]
    sites = tree.point_offsets.searchsorted(sampled_points, "right") - 1
    reduced_cores = sample_reduced_cores(tree, parameters._replace(reduced_eps=math.inf), sites, scratch, allocator)

    sample = np.zeros(len(sites), DENSITY_DTYPE)
    sample["core_distance"] = convert_to_distances(reduced_cores)
    sample["site_weight"] = _sum_site_weights(tree, points.attributes.weights, sites)
    sample["sample_weight"] = stride
    return sample


def _sum_site_weights(tree: Tree, point_weights: Array, sites: Array) -> Array:
    """Return the weights of `sites`. Unlike `tree.weights`, they are not capped at min_pts."""
    starts, stops = tree.point_offsets[sites], tree.point_offsets[sites + 1]
    if not len(point_weights):
        return stops - starts
    distinct_ranges = set(zip(starts, stops, strict=True))  # a large site is sampled many times, but summed once
    weight_by_start = {start: point_weights[start:stop].sum(dtype=float) for start, stop in distinct_ranges}
    return np.array([weight_by_start[start] for start in starts])
