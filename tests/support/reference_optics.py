"""The textbook OPTICS algorithm on a full distance matrix. It shares no code with the product."""

from typing import NamedTuple

import numpy as np


class ReferenceOrdering(NamedTuple):
    """Arrays by position. `order` holds row numbers; `predecessor` and `border_position` hold positions or -1."""

    order: np.ndarray
    reachability: np.ndarray
    core_distance: np.ndarray
    predecessor: np.ndarray
    border_position: np.ndarray
    border_distance: np.ndarray


def compute_distance_matrix(points):
    points = np.asarray(points, dtype=float)
    points = points[:, None] if points.ndim == 1 else points
    squared_distances = np.zeros((len(points), len(points)))
    for axis in points.T:
        squared_distances += (axis[:, None] - axis[None, :]) ** 2
    return np.sqrt(squared_distances)


def compute_core_distances(distance_matrix, min_pts, eps, weights):
    core_distances = np.full(len(distance_matrix), np.inf)
    for row, distances in enumerate(distance_matrix):
        neighbours = np.argsort(distances)
        sufficient_ranks = np.flatnonzero(np.cumsum(weights[neighbours]) >= min_pts)
        if len(sufficient_ranks) and distances[neighbours[sufficient_ranks[0]]] <= eps:
            core_distances[row] = distances[neighbours[sufficient_ranks[0]]]
    return core_distances


def compute_reference_ordering(points, min_pts, eps=np.inf, weights=None, start="any", distance_matrix=None):
    """Order `points`, whose rows must be in key order."""
    distances = compute_distance_matrix(points) if distance_matrix is None else distance_matrix
    point_count = len(distances)
    weights = np.ones(point_count, int) if weights is None else np.asarray(weights)
    core = compute_core_distances(distances, min_pts, eps, weights)
    reachability_from = np.where(distances <= eps, np.maximum(distances, core[:, None]), np.inf)
    reachability, predecessor = np.full(point_count, np.inf), np.full(point_count, -1)
    unprocessed, order = np.ones(point_count, bool), []
    while unprocessed.any():
        candidates = np.flatnonzero(unprocessed)
        row = candidates[np.argmin(reachability[candidates])]
        if reachability[row] == np.inf and start == "core" and np.isfinite(core[candidates]).any():
            row = candidates[np.isfinite(core[candidates])][0]
        unprocessed[row] = False
        improved = unprocessed & (reachability_from[row] < reachability)
        reachability[improved], predecessor[improved] = reachability_from[row, improved], len(order)
        order.append(row)
    order = np.array(order, dtype=int)
    border_distance = reachability_from.min(axis=0, initial=np.inf)
    border = order
    if point_count:
        border = np.where(np.isfinite(border_distance), np.argsort(order)[reachability_from.argmin(axis=0)], -1)
    return ReferenceOrdering(
        order, reachability[order], core[order], predecessor[order], border[order], border_distance[order]
    )


def assert_orderings_equal(actual, expected):
    for name in expected._fields:
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)
