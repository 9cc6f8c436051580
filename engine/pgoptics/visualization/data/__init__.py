"""Queries that aggregate a range of an ordering into arrays whose size does not depend on the run."""
