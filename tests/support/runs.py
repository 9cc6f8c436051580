"""Storing reference orderings, and reading orderings and labels back. `run` is a Run or its id."""

import numpy as np
lazy from sklearn.cluster import cluster_optics_xi

from support.queries import execute_query, fetch_scalar
from support.reference_optics import ReferenceOrdering, compute_reference_ordering


def store_reference_run(connection, points, min_pts, eps=np.inf, weights=None, groups=None):
    """Store a finished run whose ordering comes from the oracle, and return its id. Keys count from 0."""
    points = np.asarray(points, dtype=float)
    row_weights = np.ones(len(points), int) if weights is None else np.asarray(weights)
    row_groups = np.zeros(len(points), int) if groups is None else np.asarray(groups)
    run_id = fetch_scalar(
        connection,
        "INSERT INTO optics.run (name, state, eps, min_pts, n_points, weight_column, integer_key, finished_at)"
        " VALUES ('stored', 'done', %s, %s, %s, %s, true, clock_timestamp()) RETURNING id",
        [float(eps), min_pts, len(points), None if weights is None else "weight"],
    )
    rows = []
    for group_id, group in enumerate(np.unique(row_groups)):
        keys, start = np.flatnonzero(row_groups == group), len(rows)
        ordering = compute_reference_ordering(points[keys], min_pts, eps, row_weights[keys])
        for row, reachability, core_distance, predecessor, border, border_distance in zip(*ordering, strict=True):
            links = [None if position < 0 else start + position for position in (predecessor, border)]
            key = keys[row]
            rows.append(
                (run_id, len(rows), key, reachability, core_distance, *links, border_distance, row_weights[key])
            )
        connection.execute(
            "INSERT INTO optics.run_group (run_id, group_id, first_position, last_position) VALUES (%s, %s, %s, %s)",
            [run_id, group_id, start, len(rows) - 1],
        )
    columns = "run_id, position, point_id, reachability, core_distance, predecessor, border_position, border_distance"
    with connection.cursor().copy(f"COPY optics.ordering ({columns}, weight) FROM STDIN") as copy:
        for row in reversed(rows):  # no query may rely on the order in which a scan returns rows
            copy.write_row(row)
    return run_id


def fetch_ordering(connection, run, keys=None):
    """Return a stored ordering. `order` holds its keys or, if `keys` are given, their indexes in `keys`."""
    rows = connection.execute(
        "SELECT position, point_id, point_key, reachability, core_distance, coalesce(predecessor, -1),"
        " coalesce(border_position, -1), border_distance FROM optics.ordering WHERE run_id = %s ORDER BY position",
        [getattr(run, "id", run)],
    ).fetchall()
    assert [row[0] for row in rows] == list(range(len(rows)))
    order = [point_id if point_key is None else point_key for _, point_id, point_key, *_ in rows]
    if keys is not None:
        indexes = {key: index for index, key in enumerate(np.asarray(keys).tolist())}
        order = [indexes[key] for key in order]
    return ReferenceOrdering(np.array(order), *(np.array([row[column] for row in rows]) for column in range(3, 8)))


def compute_ordering_digest(target, run):
    """Return the row count and a hash of every stored value. `run` may also be a name, for its latest run."""
    run_id = t"optics.latest({run})" if isinstance(run, str) else t"{getattr(run, 'id', run)}"
    query = t"""
    SELECT count(*), sum(hashtextextended(ROW(
        position, point_id, point_key, reachability, core_distance, predecessor,
        border_position, border_distance, weight
    )::text, 0))
    FROM optics.ordering
    WHERE run_id = {run_id:q}
    """
    return execute_query(target, query)[0]


def count_geometry_mismatches(target, run_id, table):
    """Return how many rows of a run lack the exact geometry of their row in `table`, whose key is `id`."""
    query = f"""
    SELECT count(*)
    FROM optics.ordering
    LEFT JOIN {table} AS source ON source.id::text = coalesce(point_id::text, point_key) COLLATE "default"
    WHERE run_id = {run_id} AND (ST_AsEWKB(ordering.geom) = ST_AsEWKB(source.geom::geometry)) IS NOT TRUE
    """
    return fetch_scalar(target, query)


def fetch_dbscan_clusters(connection, run, cut):
    """Return the DBSCAN clusters at `cut` as sorted lists of keys."""
    query = t"""
    SELECT array_agg(point_id ORDER BY point_id)
    FROM optics.dbscan({run.id}, {float(cut)})
    WHERE cluster_id IS NOT NULL
    GROUP BY cluster_id
    ORDER BY 1
    """
    return [keys for (keys,) in connection.execute(query)]


def fetch_labels(connection, call, *arguments):
    """Return `cluster_id` in key order, from a call such as "dbscan(%s, %s)"."""
    query = f"SELECT cluster_id FROM optics.{call} ORDER BY point_id"
    return [label for (label,) in connection.execute(query, arguments)]


def group_by_label(labels, keys=None):
    """Return the clusters as a set of frozensets of keys, without noise."""
    clusters = {}
    for key, label in zip(range(len(labels)) if keys is None else keys, labels, strict=True):
        if label is not None and label >= 0:
            clusters.setdefault(label, set()).add(int(key))
    return {frozenset(members) for members in clusters.values()}


def compute_sklearn_xi(connection, run_id, min_pts, xi, min_cluster_size):
    """Return scikit-learn's labels by position, and its sorted intervals, for a stored ordering."""
    ordering = fetch_ordering(connection, run_id)
    with np.errstate(divide="ignore"):
        labels, intervals = cluster_optics_xi(
            reachability=ordering.reachability,
            predecessor=ordering.predecessor,
            ordering=np.arange(len(ordering.order)),
            min_samples=min_pts,
            min_cluster_size=min_cluster_size,
            xi=xi,
        )
    return labels.tolist(), sorted(map(tuple, intervals.tolist()))
