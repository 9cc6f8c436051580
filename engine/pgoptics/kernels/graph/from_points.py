"""Building the graph from coordinates, with a kd-tree.

If the points have a halo, it must contain everything within 2ε of the other points.
"""

from pgoptics.kernels.distance import KernelParameters
from pgoptics.kernels.graph.boruvka import find_spanning_edges
from pgoptics.kernels.graph.core_distances import compute_reduced_cores
from pgoptics.kernels.graph.density_sample import sample_densities
from pgoptics.kernels.graph.edge_limit import EdgeLimit
from pgoptics.kernels.graph.edge_records import build_edge_records
from pgoptics.kernels.graph.layout import Graph
from pgoptics.kernels.spatial.kd_tree import Tree, build_tree
from pgoptics.kernels.spatial.points import Points
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool


def build_graph(points: Points, parameters: KernelParameters, allocator: ArrayAllocator, pool: ThreadPool) -> Graph:
    """Build the graph of `points`, which are permuted and overwritten as in `build_tree`.

    The graph refers to the attributes of the points, but not to their coordinates or the tree. So the tree is freed on
    return, and its memory is available to the traversal.
    """
    tree = build_tree(points, parameters.min_pts, allocator, pool)
    reduced_cores = compute_reduced_cores(tree, parameters, allocator, pool)
    return _build_edges(points, tree, reduced_cores, parameters, allocator, pool)


def build_graph_with_densities(
    points: Points, parameters: KernelParameters, allocator: ArrayAllocator, pool: ThreadPool
) -> tuple[Graph, Array]:
    """Return the results of `build_graph` and `sample_densities`, from one tree."""
    tree = build_tree(points, parameters.min_pts, allocator, pool)
    reduced_cores = compute_reduced_cores(tree, parameters, allocator, pool)
    graph = _build_edges(points, tree, reduced_cores, parameters, allocator, pool)
    return graph, sample_densities(points, tree, parameters, scratch=reduced_cores, allocator=allocator)


def _build_edges(
    points: Points,
    tree: Tree,
    reduced_cores: Array,
    parameters: KernelParameters,
    allocator: ArrayAllocator,
    pool: ThreadPool,
) -> Graph:
    edge_limit = EdgeLimit(len(tree.weights), len(tree.coordinates), parameters.min_pts)
    spanning_edges = find_spanning_edges(tree, reduced_cores, parameters, edge_limit, allocator, pool)
    return build_edge_records(points, tree, reduced_cores, spanning_edges, parameters, edge_limit, allocator, pool)
