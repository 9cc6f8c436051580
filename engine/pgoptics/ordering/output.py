"""Writing an ordering to its tables. Importing this module loads numba."""

from collections.abc import Iterator

from pgoptics.db.connection import Server
from pgoptics.kernels.primitives.string_arrays import decode_string
from pgoptics.model.run_record import RunRecord, Stage
from pgoptics.ordering.context import ExecutionContext
from pgoptics.ordering.graph_construction import GraphResult
from pgoptics.ordering.rows.encoder import RowEncoder
from pgoptics.ordering.traversal import TraversalResult
from pgoptics.runtime.allocator import Array
from pgoptics.source.key_encoding import decode_group_text
from pgoptics.source.query import Source
from pgoptics.store.ordering_writer import attach_ordering, write_groups, write_part

MAX_PARTS = 4
MIN_PART_ROWS = 200_000


def write_ordering(
    server: Server,
    record: RunRecord,
    *,
    source: Source,
    graph_result: GraphResult,
    traversal: TraversalResult,
    context: ExecutionContext,
) -> None:
    """Write the ordering and attach it to optics.ordering."""
    row_count = len(traversal.ordering.rows)
    # The source's connections and its lock connection were open together, so the server allows that many.
    max_connections = graph_result.connection_count + 1
    part_count = max(1, min(context.budget.worker_count, MAX_PARTS, max_connections, row_count // MIN_PART_ROWS))
    parts = [
        range(row_count * index // part_count, row_count * (index + 1) // part_count) for index in range(part_count)
    ]
    encoder = RowEncoder(source, graph_result, traversal.ordering)

    def stage_part(part_index: int) -> None:
        with server.open_connection("write", context.cancellation) as connection:
            write_part(
                connection,
                record,
                positions=parts[part_index],
                row_count=row_count,
                columns=encoder.list_column_names(),
                is_binary=encoder.is_binary,
                blocks=encoder.encode_blocks(parts[part_index], context.timer.add_progress),
                cancellation=context.cancellation,
            )
            if part_index == 0 and len(traversal.group_starts):
                groups = _iterate_groups(traversal.group_starts, graph_result.row_graph.strings.groups, row_count)
                write_groups(connection, record, groups, context.cancellation)
            if part_count == 1:  # saves a connection
                attach_ordering(connection, record, row_count)

    context.begin_stage(Stage.WRITE, row_count)
    context.pool.map_tasks(stage_part, range(part_count))
    if part_count > 1:
        with server.open_connection("write", context.cancellation) as connection:
            attach_ordering(connection, record, row_count)


def _iterate_groups(group_starts: Array, group_buffer: Array, row_count: int) -> Iterator[tuple[str | None, int, int]]:
    """Yield each group's value, first position and last position."""
    group_count = len(group_starts)
    for index in range(group_count):
        start, text_offset = group_starts[index].tolist()
        stop = int(group_starts[index + 1, 0]) if index + 1 < group_count else row_count
        yield decode_group_text(decode_string(group_buffer, text_offset)), start, stop - 1
