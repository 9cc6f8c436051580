"""Points, and the kd-tree that indexes them."""
