"""The limit on the number of edges, which rejects inputs with quadratically many tied distances."""

import threading

from pgoptics.errors import InputError
from pgoptics.messages import Option

BASE_EDGE_LIMIT = 1 << 24


class EdgeLimit:
    """A thread-safe edge count with a maximum.

    Real data needs about min_pts + 3 edges per site. The maximum is several times that, and grows with the axes.
    """

    def __init__(self, site_count: int, axis_count: int, min_pts: int) -> None:
        self.max_edge_count = BASE_EDGE_LIMIT + site_count * (4 * min_pts + 16 * axis_count)
        self._edge_count = 0
        self._lock = threading.Lock()

    def add_edges(self, edge_count: int) -> None:
        """Count `edge_count` written edges, and raise `InputError` if the total exceeds the maximum."""
        with self._lock:
            self._edge_count += edge_count
        self.raise_if_exceeded()

    def raise_if_exceeded(self, pending_edge_count: int = 0) -> None:
        """Raise `InputError` if the written edges plus `pending_edge_count` exceed the maximum."""
        if self._edge_count + pending_edge_count > self.max_edge_count:
            raise InputError(
                f"too many distances tie (over {self.max_edge_count:,} edges),"
                " most likely because very large coordinates absorb small ones in float64",
                hint=t"exclude nodata values such as -3.4e38 with {Option.WHERE}, or bring the axes to one scale"
                t" ({Option.STANDARDIZE}, {Option.TIME_SCALE}) if they mix, say, degrees and epoch milliseconds",
            )
