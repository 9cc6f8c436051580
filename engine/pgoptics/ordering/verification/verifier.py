"""Verifying a stored ordering. It uses only the distances of PostGIS, and none of the engine's kernels."""

import math
import random
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from pgoptics.db.connection import Server
from pgoptics.errors import InputError, PgopticsError
from pgoptics.messages import Option
from pgoptics.model.results import VerifyResult
from pgoptics.model.run_record import RunRecord
from pgoptics.ordering.verification.queries import (
    NeighbourhoodCheck,
    RangeSummary,
    fetch_neighbourhood_checks,
    fetch_range_summaries,
)
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.system_resources import count_processors
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.access_path import inspect_access_path
from pgoptics.source.introspection import reopen_source
from pgoptics.source.row_statistics import collect_row_statistics

_MAX_UNINDEXED_PAIRS = 2 * 10**7
_MIN_UNINDEXED_SAMPLE = 5


def verify_run(
    server: Server, record: RunRecord, sample: int, reporter: Reporter, cancellation: CancellationToken
) -> VerifyResult:
    """Check that the positions are complete, and every stored value at `sample` of them, or raise `PgopticsError`."""
    if sample < 1:
        raise InputError(t"{Option.SAMPLE} must be at least 1, got {sample}")
    point_count = record.n_points or 0
    sample_size = min(sample, point_count)
    reporter.stage("verify")
    with reopen_source(server, record, ThreadPool(count_processors(), cancellation)) as (source, connections):
        access_path = connections.run_task(lambda connection: inspect_access_path(connection, source))
        row_count = collect_row_statistics(connections, source, access_path).usable_count
        if row_count != point_count:
            raise PgopticsError(
                f"run {record.id} has {point_count:,} points, but its source now has {row_count:,}", hint="run it again"
            )
        max_sample_size = max(_MIN_UNINDEXED_SAMPLE, _MAX_UNINDEXED_PAIRS // max(point_count, 1))
        if not access_path.has_spatial_index and sample_size > max_sample_size:
            reporter.notice(f"without a spatial index each point costs a scan, so only {max_sample_size:,} are checked")
            sample_size = max_sample_size
        positions = random.Random(record.id).sample(range(point_count), sample_size)
        checks = connections.run_task(
            lambda connection: fetch_neighbourhood_checks(connection, source, record, positions)
        )
        boundaries = _list_range_boundaries(checks, point_count)
        summaries = connections.run_task(lambda connection: fetch_range_summaries(connection, record.id, boundaries))

    missing_positions = set(positions) - {check.position for check in checks}
    mismatches = [f"position {position} has no row in the source" for position in sorted(missing_positions)]
    if not _are_positions_complete(summaries, point_count):
        mismatches.append(f"its positions are not 0 to {point_count - 1:,}")
    changed_positions = [check.position for check in checks if not check.has_source_values]
    checks = [check for check in checks if check.is_checked]
    for check in checks:
        descriptions = list(_iterate_value_mismatches(check, record.min_pts or 0))
        if _find_max_preceding_reachability(check, boundaries, summaries) > check.reachability:
            descriptions.append("a point with a higher reachability was processed first")
        mismatches.extend(f"at position {check.position} {description}" for description in descriptions)
    mismatches.extend(
        f"at position {position} the stored geometry or time differs from the source's"
        for position in changed_positions
    )
    if mismatches:
        remainder = f", and {len(mismatches) - 1:,} more" if len(mismatches) > 1 else ""
        raise PgopticsError(
            f"run {record.id} disagrees with PostGIS ({mismatches[0]}{remainder})",
            hint="if the source has changed, run it again",
        )
    return VerifyResult(checked=len(checks), n_points=point_count)


def _list_range_boundaries(checks: Sequence[NeighbourhoodCheck], point_count: int) -> list[int]:
    """Return boundaries that delimit, for each check, the positions between its predecessor and itself."""
    boundaries = {0, point_count}
    for check in checks:
        if check.predecessor is not None:
            boundaries.update((check.predecessor + 1, check.position))
    return sorted(boundaries)


def _are_positions_complete(summaries: Mapping[int, RangeSummary], point_count: int) -> bool:
    row_count = sum(summary.row_count for summary in summaries.values())
    position_sum = sum(summary.position_sum for summary in summaries.values())
    return row_count == point_count and position_sum == point_count * (point_count - 1) // 2


def _find_max_preceding_reachability(
    check: NeighbourhoodCheck, boundaries: Sequence[int], summaries: Mapping[int, RangeSummary]
) -> float:
    """Return the highest reachability that was processed while the point was in the seed queue with its final one."""
    if check.predecessor is None:
        return -math.inf
    buckets = range(bisect_right(boundaries, check.predecessor + 1), bisect_right(boundaries, check.position))
    return max((summaries[bucket].max_reachability for bucket in buckets if bucket in summaries), default=0.0)


def _iterate_value_mismatches(check: NeighbourhoodCheck, min_pts: int) -> Iterator[str]:
    if check.unknown_neighbour_count:
        yield "a neighbour in the source is not in the ordering"
    if check.has_underflow:
        yield "the distance to a distinct neighbour underflows to 0"
    is_core_too_large = check.min_weight_below_core >= min_pts
    is_core_too_small = check.core_distance < math.inf and check.max_weight_within_core < min_pts
    if is_core_too_large or is_core_too_small:
        yield f"the core distance is not {check.core_distance:g}"
    if not _is_within_bounds(check.reachability, check.min_reachability, check.max_reachability):
        yield f"the reachability is not {check.reachability:g}"
    if not _is_within_bounds(check.border_distance, check.min_border_distance, check.max_border_distance):
        yield f"the border distance is not {check.border_distance:g}"


def _is_within_bounds(value: float, lower_bound: float | None, upper_bound: float | None) -> bool:
    """Return whether `value` is within the bounds. A missing bound is infinite, as is an undefined distance."""
    lower_bound = math.inf if lower_bound is None else lower_bound
    upper_bound = math.inf if upper_bound is None else upper_bound
    return lower_bound <= value <= upper_bound
