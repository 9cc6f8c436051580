"""A scikit-learn estimator that computes the ordering with the kernels, and the labels with scikit-learn."""

import warnings
from typing import Any, Self

import numpy as np
lazy from sklearn import cluster
lazy from sklearn.utils.validation import validate_data

from pgoptics.errors import InputError
from pgoptics.kernels.array_ordering import ArrayOrdering, order_array
from pgoptics.kernels.compilation.loader import ensure_kernels_compiled
from pgoptics.metrics.base import Metric
from pgoptics.metrics.haversine import HaversineMetric
from pgoptics.metrics.resolution import validate_resolution
from pgoptics.metrics.selection import choose_metric
from pgoptics.model.crs import FEATURE_SPACE, MAX_COORDINATE, CoordinateSystem, parse_coordinate_system
from pgoptics.progress import Reporter
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.optional_dependencies import import_optional_dependency
from pgoptics.runtime.system_resources import count_processors

import_optional_dependency("sklearn", "sklearn")  # raises MissingExtra before the lazy imports are first used

_SKLEARN_DECIMALS = 15  # scikit-learn rounds distances to this precision, which decides ties between decimal inputs
_SUPPORTED_METRICS = ("minkowski", "euclidean", "l2", "haversine")


class OPTICS(cluster.OPTICS):
    """A drop-in replacement for `sklearn.cluster.OPTICS`, with the same parameters and fitted attributes.

    It needs no database.

    Parameters
    ----------
    min_samples : int or float, default 5
        The number of points in a core point's neighbourhood, including itself, or that number as a fraction of all.
    max_eps : float, default inf
        The neighbourhood radius.
    metric : {"minkowski", "euclidean", "l2", "haversine"}, default "minkowski"
        The distance. "haversine" takes latitude and longitude in radians. A GeoDataFrame or GeoSeries is measured by
        its CRS instead: in metres if that is geographic or Web Mercator, and otherwise in its own unit.
    p : float, default 2
        The Minkowski exponent, which must be 2.
    metric_params : dict, optional
        With "minkowski", it may contain only `p`.
    cluster_method : {"xi", "dbscan"}, default "xi"
        How labels are extracted from the ordering.
    eps : float, optional
        The cut for "dbscan". The default is `max_eps`.
    xi : float, default 0.05
        The minimum steepness of a cluster boundary, for "xi".
    predecessor_correction : bool, default True
        Whether "xi" corrects clusters by their predecessors.
    min_cluster_size : int or float, optional
        The minimum number or fraction of points in a cluster, for "xi". The default is `min_samples`.
    algorithm, leaf_size, memory
        Accepted for compatibility, and ignored.
    n_jobs : int, optional
        The number of threads. The default, like -1, is all processors; -2 is all but one.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each sample's cluster, or -1 for noise.
    ordering_ : ndarray of shape (n_samples,)
        The sample indexes in cluster order.
    reachability_, core_distances_ : ndarray of shape (n_samples,)
        Each sample's distances, which are infinite where undefined.
    predecessor_ : ndarray of shape (n_samples,)
        The sample from which each sample was reached, or -1.
    cluster_hierarchy_ : ndarray of shape (n_clusters, 2)
        With "xi", the first and last position of each cluster in `ordering_`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if they are all strings.

    Examples
    --------
    >>> from pgoptics import OPTICS
    >>> OPTICS(min_samples=2).fit([[1, 2], [2, 5], [3, 6], [8, 7], [8, 8], [7, 3]]).labels_
    array([0, 0, 0, 1, 1, 1])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the cluster ordering of `X`, and extract labels from it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), GeoDataFrame or GeoSeries
            Dense, finite coordinates, or point geometries.
        y : ignored
            Present for compatibility with scikit-learn's API.

        Returns
        -------
        OPTICS
            This estimator, fitted.

        Raises
        ------
        InputError
            If the metric is unsupported, or a parameter or coordinate is out of range.
        """
        self._validate_params()
        self._validate_metric()
        ensure_kernels_compiled(Reporter(), poll=lambda: None)
        coordinates, metric = self._prepare_input(X)
        min_pts = self._resolve_min_samples(len(coordinates))
        cut = self.max_eps if self.eps is None else self.eps
        if self.cluster_method == "dbscan" and cut > self.max_eps:
            raise InputError(
                f"eps must be at most max_eps={self.max_eps}, got {cut}", hint="lower eps, or raise max_eps"
            )

        ordering = order_array(
            coordinates,
            min_pts,
            float(self.max_eps),
            metric=metric,
            decimals=_SKLEARN_DECIMALS,
            workers=self._count_workers(),
        )
        self._store_ordering(ordering)
        if np.isinf(self.reachability_).all():
            warnings.warn("All reachability values are inf, so every point is noise: raise max_eps", stacklevel=2)
        self._extract_labels(cut)
        return self

    def _validate_metric(self) -> None:
        name = self.metric
        metric_parameters = {"p": self.p} | (self.metric_params or {})
        if name == "minkowski" and metric_parameters != {"p": 2}:
            name = f"minkowski with {metric_parameters}"
        if name not in _SUPPORTED_METRICS:
            raise InputError(
                f"metric must be Euclidean or haversine, got {name!r}", hint="use sklearn.cluster.OPTICS for others"
            )

    def _prepare_input(self, X: Any) -> tuple[Array, Metric]:
        """Return the validated float64 coordinates of `X`, and the metric that measures them."""
        is_geometry = hasattr(X, "geom_type") and hasattr(X, "crs")
        coordinate_system = FEATURE_SPACE
        if is_geometry:
            X, coordinate_system = _read_point_geometries(X)
        coordinates = validate_data(self, X, dtype=np.float64)
        _validate_coordinate_range(coordinates, coordinate_system)
        validate_resolution(coordinates.T, ArrayAllocator())
        axis_count = coordinates.shape[1]
        if is_geometry or self.metric != "haversine":
            return coordinates, choose_metric(coordinate_system, axis_count)
        if axis_count != 2:
            raise InputError(f"haversine requires 2 columns, latitude and longitude in radians, got {axis_count}")
        return coordinates, HaversineMetric()

    def _resolve_min_samples(self, sample_count: int) -> int:
        """Return `min_samples` as a count. As in scikit-learn, a value of at most 1 is a fraction."""
        min_pts = self.min_samples if self.min_samples > 1 else max(2, int(self.min_samples * sample_count))
        if min_pts > sample_count:
            raise InputError(
                f"min_samples must be no greater than the number of samples (n_samples={sample_count}), got {min_pts}"
            )
        return min_pts

    def _count_workers(self) -> int:
        """Return the thread count for `n_jobs`. As in joblib, a negative value counts back from all processors."""
        job_count = -1 if self.n_jobs is None else self.n_jobs
        return job_count if job_count > 0 else max(1, count_processors() + 1 + job_count)

    def _store_ordering(self, ordering: ArrayOrdering) -> None:
        """Set the fitted attributes, which scikit-learn indexes by sample and not by position."""
        order = np.ascontiguousarray(ordering.order)
        self.ordering_ = order
        self.reachability_ = _scatter_values(ordering.reachability, order)
        self.core_distances_ = _scatter_values(ordering.core_distance, order)
        self.predecessor_ = _scatter_values(np.where(ordering.predecessor < 0, -1, order[ordering.predecessor]), order)

    def _extract_labels(self, cut: float) -> None:
        if self.cluster_method == "dbscan":
            self.labels_ = cluster.cluster_optics_dbscan(
                reachability=self.reachability_, core_distances=self.core_distances_, ordering=self.ordering_, eps=cut
            )
            return
        self.labels_, self.cluster_hierarchy_ = cluster.cluster_optics_xi(
            reachability=self.reachability_,
            predecessor=self.predecessor_,
            ordering=self.ordering_,
            min_samples=self.min_samples,
            min_cluster_size=self.min_cluster_size,
            xi=self.xi,
            predecessor_correction=self.predecessor_correction,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _read_point_geometries(frame: Any) -> tuple[Array, CoordinateSystem]:
    """Return the x and y coordinates of a GeoDataFrame or GeoSeries, and its coordinate system."""
    invalid_count = ((frame.geom_type != "Point") | frame.is_empty).sum()
    if invalid_count:
        raise InputError(
            f"every geometry in X must be a non-empty point, but {invalid_count:,} of {len(frame):,} are not",
            hint="use centroids, or load the frame into a database and call run",
        )
    wkt = proj_string = ""
    if frame.crs:
        with warnings.catch_warnings(action="ignore"):  # pyproj warns that a PROJ string is lossy; its unit is not
            crs = frame.crs.to_2d()
            wkt = crs.to_wkt("WKT1_GDAL") or ""
            proj_string = crs.to_proj4() or ""
    return np.column_stack([frame.geometry.x, frame.geometry.y]), parse_coordinate_system(wkt, proj_string)


def _validate_coordinate_range(coordinates: Array, coordinate_system: CoordinateSystem) -> None:
    max_magnitude = max(coordinates.max(), -coordinates.min())
    if max_magnitude > MAX_COORDINATE:
        raise InputError(
            f"values of X must be at most 1e150 in magnitude, or their squares overflow, got {max_magnitude:g}",
            hint="scale them down, or drop those rows",
        )
    if not coordinate_system.is_geographic:
        return
    is_out_of_range = np.abs(coordinates) > (coordinate_system.max_x, coordinate_system.max_y)
    if is_out_of_range.any():
        x, y = coordinates[is_out_of_range.any(axis=1)][0]
        raise InputError(
            f"points of X must lie within the range of their CRS, got ({x:g}, {y:g})",
            hint="drop those rows, or set the correct CRS",
        )


def _scatter_values(values: Array, order: Array) -> Array:
    """Return `values`, which are in cluster order, indexed by sample."""
    values_by_sample = np.empty(len(order), values.dtype)
    values_by_sample[order] = values
    return values_by_sample
