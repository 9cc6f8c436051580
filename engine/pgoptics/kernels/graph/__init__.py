"""Building the sparse graph on which the traversal gives the exact OPTICS ordering."""
