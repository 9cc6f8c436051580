"""The work for one tile, and the interface of whatever runs it."""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from pgoptics.db.connection import Connection
from pgoptics.ordering.context import OpticsParameters
from pgoptics.ordering.tiling import Tile, compute_halo_width
from pgoptics.runtime.allocator import ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.column_buffers import ColumnBuffers, build_row_fetch
from pgoptics.source.query import Source
from pgoptics.source.row_checksum import compute_checksum, make_row_hash_field
from pgoptics.source.tile_query import build_tile_condition
lazy from pgoptics.ordering.graph_construction import RowGraph, build_row_graph

_CAPACITY_MARGIN = 1.1


class TileTiming(NamedTuple):
    """The time that one tile took."""

    read_seconds: float
    build_seconds: float


class TileResult(NamedTuple):
    """The outcome of one tile."""

    row_graph: RowGraph
    checksum: int
    """The checksum of the rows that the tile owns."""
    timing: TileTiming


@dataclass(frozen=True)
class TileTask:
    """A description of the work for one tile. It can be pickled, and its repr omits the user's filter."""

    source: Source = field(repr=False)
    parameters: OpticsParameters
    tile: Tile
    batch_bytes: int
    batch_rows: int

    def build_tile_graph(
        self, connection_context: AbstractContextManager[Connection], allocator: ArrayAllocator, pool: ThreadPool
    ) -> TileResult:
        """Fetch the tile and its halo inside `connection_context`, then leave it and build the graph."""
        started_at = time.perf_counter()
        source, tile = self.source, self.tile
        condition = build_tile_condition(source, tile.clipped_box, compute_halo_width(self.parameters.eps))
        fetch_query = build_row_fetch(
            source, condition, expected_row_count=tile.expected_row_count, row_limit=self.batch_rows
        )
        hash_field = make_row_hash_field(source, tile.owned_box)
        fetch_query = replace(fetch_query, fields=[*fetch_query.fields, hash_field])
        rows = ColumnBuffers(source, fetch_query.fields, allocator, _CAPACITY_MARGIN * tile.expected_row_count)
        with connection_context as connection:
            rows.fetch_rows(connection, fetch_query, self.batch_bytes, pool.cancellation)
        checksum = compute_checksum(rows.pop_column(hash_field.name))
        fetched_at = time.perf_counter()
        row_graph = build_row_graph(
            rows, source, self.parameters, allocator=allocator, pool=pool, owned_box=tile.owned_box
        )
        return TileResult(row_graph, checksum, TileTiming(fetched_at - started_at, time.perf_counter() - fetched_at))


class TileExecutor(Protocol):
    """Runs tile tasks."""

    @property
    def max_concurrency(self) -> int:
        """The number of threads that may call `execute_task` at once."""

    def execute_task(self, task: TileTask) -> TileResult | None:
        """Run `task` and wait for its result, or return None to decline it."""
