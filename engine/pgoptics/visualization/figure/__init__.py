"""The reachability plot and the map as a matplotlib figure."""
