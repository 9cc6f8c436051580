"""The kernels' only definition of distance, which is Euclidean.

Searches compare reduced distances, as scikit-learn's trees do. A reduced distance is monotonic in the distance and
cheaper to compute: here it is the square. No other module squares a distance or takes its root.
"""

import math
from typing import NamedTuple

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, unsigned
from pgoptics.kernels.primitives.simd import (
    Lanes,
    broadcast_scalar,
    load_lanes,
    take_maximum,
    take_minimum,
    take_square_root,
)
from pgoptics.kernels.spatial.kd_tree import LOWER, UPPER, Tree
from pgoptics.runtime.allocator import Array

_ROUNDING_MARGIN = 1 + 2.0**-49  # 8 machine epsilons: more than the rounding error of a root and its square


class KernelParameters(NamedTuple):
    """The OPTICS parameters in the form that kernels use."""

    min_pts: int
    reduced_eps: float
    """The greatest reduced distance whose distance is at most ε."""
    tie_tolerance: float
    """The difference up to which two distances may tie, if the traversal rounds them; otherwise 0."""


def make_kernel_parameters(min_pts: int, eps: float, tie_tolerance: float = 0.0) -> KernelParameters:
    """Return the parameters for an `eps` that is a kernel distance."""
    reduced_eps = eps * eps
    while reduced_eps < math.inf and math.sqrt(math.nextafter(reduced_eps, math.inf)) <= eps:
        reduced_eps = math.nextafter(reduced_eps, math.inf)
    while reduced_eps < math.inf and math.sqrt(reduced_eps) > eps:
        reduced_eps = math.nextafter(reduced_eps, 0)
    return KernelParameters(int(min_pts), float(reduced_eps), float(tie_tolerance))


def convert_to_distances(reduced_distances: Array) -> Array:
    """Return the distances for an array of reduced distances, outside a kernel."""
    return np.sqrt(reduced_distances)


@compile_inline
def convert_to_distance(reduced_distance: float) -> float:
    """Return the distance for a reduced distance."""
    return np.sqrt(reduced_distance)


@compile_inline
def add_tie_tolerance(reduced_distances: Lanes, parameters: KernelParameters) -> Lanes:
    """Return an upper bound, capped at ε, on the reduced distances that can tie with these after conversion.

    Different reduced distances can convert to the same distance.
    """
    distances = take_square_root(reduced_distances) * _ROUNDING_MARGIN + parameters.tie_tolerance
    return take_minimum(distances * distances, parameters.reduced_eps)


@compile_inline
def compute_site_distances(tree: Tree, start: int, site: int) -> Lanes:
    """Return the reduced distances to `site` from the `LANE_COUNT` sites that begin at `start`."""
    reduced_distances = broadcast_scalar(0.0)
    for axis in range(len(tree.coordinates)):
        differences = load_lanes(tree.coordinates[axis], start) - tree.coordinates[axis, unsigned(site)]
        reduced_distances = reduced_distances + _compute_axis_terms(tree, axis, differences)
    return reduced_distances


@compile_inline
def compute_box_distances(tree: Tree, start: int, node: int) -> Lanes:
    """Return the reduced distances to the bounding box of `node` from the `LANE_COUNT` sites that begin at `start`.

    Rounding is monotonic, so these are lower bounds on `compute_site_distances` for every site in the box.
    """
    reduced_distances = broadcast_scalar(0.0)
    box = tree.boxes[unsigned(node)]
    for axis in range(len(tree.coordinates)):
        coordinates = load_lanes(tree.coordinates[axis], start)
        clamped = take_minimum(take_maximum(coordinates, box[axis, LOWER]), box[axis, UPPER])
        reduced_distances = reduced_distances + _compute_axis_terms(tree, axis, coordinates - clamped)
    return reduced_distances


@compile_inline
def _compute_axis_terms(tree: Tree, axis: int, differences: Lanes) -> Lanes:
    """Return one axis's contribution to the reduced distances. A time axis is scaled after the subtraction."""
    scale_distance, scale_duration = tree.time_scale
    if scale_duration and axis == len(tree.coordinates) - 1:
        differences = differences / scale_duration * scale_distance
    return differences * differences
