"""Computing a table's cluster ordering: plan, build the graph, traverse it, and write the result."""
