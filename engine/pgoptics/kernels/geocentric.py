"""Conversions between geographic and geocentric coordinates, and between chords and arcs.

The Euclidean distance between two geocentric points is their chord, so the same kernels serve geographic data.
"""

import math

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_kernel
from pgoptics.runtime.allocator import Array


@compile_kernel
def convert_to_geocentric(
    coordinates: Array,
    start: int,
    stop: int,
    antimeridian_x: float,
    is_mercator: bool,
    equatorial_radius: float,
    eccentricity_squared: float,
) -> None:
    """Replace x and y of the points `start` to `stop` by geocentric X, Y and Z on the ellipsoid.

    `coordinates` is float64 (at least 3, points), with x and y in rows 0 and 1. Longitude 180° is at `antimeridian_x`.
    """
    for point in range(start, stop):
        x = coordinates[0, point] / antimeridian_x
        y = coordinates[1, point] / antimeridian_x
        longitude = (1.0 if x == -1 else x) * math.pi  # -180° and 180° must give identical coordinates
        latitude = math.atan(math.sinh(y * math.pi)) if is_mercator else y * math.pi
        sin_latitude = math.sin(latitude)
        prime_vertical_radius = equatorial_radius / math.sqrt(1 - eccentricity_squared * sin_latitude * sin_latitude)
        # Exactly 0 at a pole, so that all longitudes coincide there.
        parallel_radius = prime_vertical_radius * math.cos(latitude) if abs(latitude) < math.pi / 2 else 0.0
        coordinates[0, point] = parallel_radius * math.cos(longitude)
        coordinates[1, point] = parallel_radius * math.sin(longitude)
        coordinates[2, point] = prime_vertical_radius * (1 - eccentricity_squared) * sin_latitude


@compile_kernel
def _convert_chord_to_arc(chord: float, radius: float) -> float:
    """Return the arc on a sphere. A chord of the ellipsoid can exceed the diameter, and the arc then grows linearly."""
    if chord < 2 * radius:
        return 2 * radius * math.asin(chord / (2 * radius))
    return math.pi * radius + (chord - 2 * radius)


@compile_kernel
def convert_chords_to_arcs(distances: Array, radius: float) -> None:
    """Convert one-dimensional float64 `distances`, contiguous or strided, to arcs in place."""
    for index in range(len(distances)):
        distances[index] = _convert_chord_to_arc(distances[index], radius)


def find_max_chord(arc: float, radius: float) -> float:
    """Return the longest chord whose arc is at most `arc`, so that no reported distance exceeds ε."""
    if arc in (0, math.inf):
        return arc
    # Bisect on the bit patterns, which have the same order as the non-negative floats that they encode.
    low_bits = 0
    high_bits = int(np.float64(2 * arc).view(np.int64))
    while high_bits - low_bits > 1:
        middle_bits = (low_bits + high_bits) // 2
        if _convert_chord_to_arc(np.int64(middle_bits).view(np.float64), radius) <= arc:
            low_bits = middle_bits
        else:
            high_bits = middle_bits
    return float(np.int64(low_bits).view(np.float64))
