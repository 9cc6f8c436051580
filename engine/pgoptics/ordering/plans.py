"""The three ways to read a source and build its graph."""

from dataclasses import dataclass
from typing import ClassVar

from pgoptics.model.options import GraphMethod
from pgoptics.ordering.cost_model import BytesPerRow
from pgoptics.ordering.memory_budget import MemoryBudget
from pgoptics.ordering.tiling import Tile
from pgoptics.source.access_path import AccessPath
from pgoptics.source.row_statistics import RowStatistics


@dataclass(frozen=True)
class BasePlan:
    """The size estimates that every plan has."""

    method: ClassVar[GraphMethod] = GraphMethod.TILES
    """The value of `optics.run.method`. A full scan is stored as one tile."""

    access_path: AccessPath
    bytes_per_row: BytesPerRow
    row_count: int
    """The number of usable rows: exact if there are `row_statistics`, and otherwise the server's estimate."""
    row_statistics: RowStatistics | None

    @property
    def tile_count(self) -> int:
        """The number of graphs that are built and merged."""
        return 1

    @property
    def halo_fraction(self) -> float:
        """The number of repeated reads of rows, as a fraction of `row_count`."""
        return 0.0

    @property
    def max_graph_rows(self) -> float:
        """The number of rows in the largest graph that is built at once."""
        return self.row_count

    @property
    def peak_bytes(self) -> int:
        """The expected peak size of the run's arrays."""
        traversal_bytes = self.row_count * (1 + self.halo_fraction) * self.bytes_per_row.traversal
        return int(max(traversal_bytes, self.max_graph_rows * self.bytes_per_row.construction))

    def estimate_spool_bytes(self, budget: MemoryBudget) -> int:
        """Return the disk space to require: none if the arrays fit in memory, and otherwise enough for all of them."""
        return self.peak_bytes if self.peak_bytes > budget.array_bytes else 0

    def compute_batch_rows(self, budget: MemoryBudget) -> int:
        """Return the row limit of one fetched batch."""
        return max(2, int(budget.batch_bytes / self.bytes_per_row.fetch))


@dataclass(frozen=True)
class FullScanPlan(BasePlan):
    """Scan every row, and find the neighbours with one kd-tree."""


@dataclass(frozen=True)
class SqlJoinPlan(BasePlan):
    """Scan every row, and let PostGIS find and measure the neighbours."""

    method: ClassVar[GraphMethod] = GraphMethod.SQL


@dataclass(frozen=True)
class TiledPlan(BasePlan):
    """Read each tile with its halo through the spatial index, and merge the graphs of the tiles."""

    row_statistics: RowStatistics
    tiles: tuple[Tile, ...]
    max_tile_rows: float
    """The most rows of a tile that fit both one worker's memory and one batch."""

    @property
    def tile_count(self) -> int:
        """The number of tiles."""
        return len(self.tiles)

    @property
    def total_tile_rows(self) -> float:
        """The number of rows that all the tiles are expected to read, including halos."""
        return sum(tile.expected_row_count for tile in self.tiles)

    @property
    def halo_fraction(self) -> float:
        """The number of halo rows, as a fraction of `row_count`."""
        return max(0.0, self.total_tile_rows / self.row_count - 1)

    @property
    def max_graph_rows(self) -> float:
        """The number of rows in the largest tile."""
        return max(tile.expected_row_count for tile in self.tiles)


type Plan = FullScanPlan | TiledPlan | SqlJoinPlan
