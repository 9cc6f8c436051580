"""The OPTICS traversal, from a graph to the cluster ordering."""
