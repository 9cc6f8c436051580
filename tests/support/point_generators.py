"""Point sets with many tied distances and duplicates."""

import numpy as np
from hypothesis import strategies as st

DISTRIBUTIONS = ["grid", "sparse grid", "islands", "decimals", "skewed", "duplicates"]


def generate_tied_points(random, distribution, point_count, axis_count):
    shape = (point_count, axis_count)
    side = max(2, round(point_count ** (1 / axis_count)))
    if distribution == "grid":
        return random.integers(0, side, shape).astype(float)
    if distribution == "sparse grid":
        return random.integers(-2 * side, 2 * side, shape).astype(float)
    if distribution == "islands":
        return random.integers(0, max(2, side // 3), shape) * 5.0 + random.integers(0, 3, shape)
    if distribution == "decimals":
        return random.integers(0, 3 * side, shape) / 10
    if distribution == "skewed":
        return np.round(random.standard_cauchy(shape) * side / 10, 1)
    assert distribution == "duplicates"
    sites = random.normal(0, 3, (point_count // 12 + 1, axis_count))
    return sites[random.zipf(1.3, point_count) % len(sites)]


def build_grid_strategy(axis_count, max_coordinate=12, max_size=40):
    """Return a Hypothesis strategy for points with small integer coordinates."""
    return st.lists(st.tuples(*[st.integers(0, max_coordinate)] * axis_count), min_size=1, max_size=max_size)


def build_per_point_strategy(points, values):
    """Return a Hypothesis strategy for a list with one of `values` for each point."""
    return st.lists(values, min_size=len(points), max_size=len(points))
