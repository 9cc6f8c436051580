"""scikit-learn's haversine metric: the angle between (latitude, longitude) pairs in radians."""

import numpy as np

from pgoptics.runtime.allocator import Array
lazy from pgoptics.kernels.geocentric import convert_chords_to_arcs, find_max_chord


class HaversineMetric:
    """Embeds points on the unit sphere, and reports chords as arcs. It implements `Metric`."""

    embedded_axis_count = 3

    def embed_coordinates(self, coordinates: Array, start: int, stop: int) -> None:
        """Replace latitude and longitude by a unit vector."""
        latitude, longitude = coordinates[:2, start:stop]
        parallel_radius = np.cos(latitude)
        unit_vector = parallel_radius * np.cos(longitude), parallel_radius * np.sin(longitude), np.sin(latitude)
        coordinates[:, start:stop] = unit_vector

    def convert_to_kernel_distance(self, distance: float) -> float:
        """Convert an arc to a chord."""
        return find_max_chord(distance, 1.0)

    def convert_from_kernel_distances(self, distances: Array) -> None:
        """Convert chords to arcs."""
        convert_chords_to_arcs(distances, 1.0)
