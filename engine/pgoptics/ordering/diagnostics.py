"""Notices about a run: a slow plan, skipped rows, and parameters that hide the structure of the data."""

import math
from collections.abc import Iterator
from string.templatelib import Template

import numpy as np
from psycopg import sql

from pgoptics.messages import Option
from pgoptics.metrics.base import Metric
from pgoptics.ordering.context import OpticsParameters
from pgoptics.ordering.plans import Plan, TiledPlan
from pgoptics.runtime.allocator import Array
from pgoptics.source.query import SKIP_REASONS, Source, StatusCounts
lazy from pgoptics.kernels.copy_encoder import count_degenerate_cores
lazy from pgoptics.ordering.graph_construction import GraphResult

_RECOMMENDED_QUANTILE = 0.95  # the fraction of points that a recommended parameter must suit
_MIN_EPS_INCREASE = 1.5
_UNINDEXABLE_RELKINDS = ("v", "f")


def iterate_plan_notices(source: Source, plan: Plan, *, has_scheduler: bool) -> Iterator[Template]:
    """Yield a notice for a missing spatial index, and one for a Dask cluster that the plan cannot use."""
    if source.geometry is not None and not plan.access_path.has_spatial_index:
        column = source.geometry.column.name
        if source.relation.relkind in _UNINDEXABLE_RELKINDS:
            statement = sql.as_string(t"CREATE INDEX ... USING gist on the column behind {column:i}")
        else:
            statement = sql.as_string(t"CREATE INDEX ON {source.relation.identifier:i} USING gist ({column:i})")
        yield t"the source has no usable spatial index, so it is read in one scan. This would help: {statement}"
    if has_scheduler and not isinstance(plan, TiledPlan):
        yield (
            t"this run is one tile, so Dask is not used. Tiles require points with a spatial index, an {Option.EPS}"
            t" that is small relative to their extent, and a source that returns the same rows to every query"
        )


def iterate_skip_notices(status_counts: StatusCounts, run_id: int) -> Iterator[Template]:
    """Yield a notice with the number of skipped rows for each reason, if there are any."""
    reasons = [
        f"{status_counts[status]:,} where {reason}" for status, reason in SKIP_REASONS.items() if status_counts[status]
    ]
    if reasons:
        yield t"skipped rows: {'; '.join(reasons)}. To list them: pgoptics skipped {run_id}"


def iterate_parameter_notices(
    ordering_rows: Array, graph_result: GraphResult, parameters: OpticsParameters, unit: str | None
) -> Iterator[Template]:
    """Yield a notice if over a tenth of the core distances are 0, and one if at least half are undefined."""
    point_count, densities = len(ordering_rows), graph_result.row_graph.densities
    zero_count, undefined_count = count_degenerate_cores(ordering_rows)
    if zero_count > point_count / 10:
        min_pts = recommend_min_pts(densities, parameters.min_pts)
        yield (
            t"{zero_count / point_count:.0%} of points have at least {Option.MIN_PTS.with_value(parameters.min_pts)}"
            t" duplicates, so their core distance is 0: try {Option.MIN_PTS.with_value(min_pts)}"
        )
    if undefined_count and undefined_count >= point_count / 2:
        eps = recommend_eps(densities, parameters.eps, graph_result.edge_metric)
        if eps is None:
            hint = t"there are too few points for {Option.MIN_PTS.with_value(parameters.min_pts)}, so lower it"
        else:
            hint = t"try {Option.EPS.with_value(_format_eps(eps, unit))}"
        yield t"{undefined_count / point_count:.0%} of points have no core distance: {hint}"


def recommend_min_pts(densities: Array, min_pts: int) -> int:
    """Return a value above `min_pts` that exceeds the number of duplicates of nearly every point."""
    sufficient_min_pts = int(_compute_weighted_quantile(densities, "site_weight")) + 1
    return sufficient_min_pts if sufficient_min_pts > min_pts else 2 * min_pts


def recommend_eps(densities: Array, eps: float, metric: Metric) -> float | None:
    """Return a value above `eps`, rounded up to two digits, that makes nearly every possible point a core point.

    Return None if `eps` is infinite, or if most points cannot reach min_pts at any distance.
    """
    possible_cores = densities[np.isfinite(densities["core_distance"])]
    if eps == math.inf or possible_cores["sample_weight"].sum() <= densities["sample_weight"].sum() / 2:
        return None
    distances = np.array([_compute_weighted_quantile(possible_cores, "core_distance")])
    metric.convert_from_kernel_distances(distances)
    min_eps = max(float(distances[0]), _MIN_EPS_INCREASE * eps)
    step = 10.0 ** (math.floor(math.log10(min_eps)) - 1)
    return math.ceil(min_eps / step - 1e-9) * step


def _format_eps(eps: float, unit: str | None) -> float | str:
    """Return `eps` as a user would write it: with a suffix in metres, and otherwise as a number."""
    text = f"{eps:.12g}"
    if unit == "m":
        return f"{text}m"
    return int(text) if text.isdigit() else float(text)


def _compute_weighted_quantile(densities: Array, field: str) -> float:
    weights = densities["sample_weight"]
    return float(np.quantile(densities[field], _RECOMMENDED_QUANTILE, weights=weights, method="inverted_cdf"))
