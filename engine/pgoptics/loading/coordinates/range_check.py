"""Checking coordinates against the range of longitudes and latitudes."""

from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from pgoptics.errors import InputError
from pgoptics.loading.coordinates.detection import CoordinateColumns
from pgoptics.loading.crs_lookup import CRS_HINT, NO_CRS, Crs
from pgoptics.messages import Option
from pgoptics.model.units import format_count
from pgoptics.progress import Reporter

_MAX_ISOLATED_ROWS = 2
"""Up to this many suspect rows are treated as typing errors, even in a small file."""
_NON_ORIGIN_FILTER = "ST_X(geom) <> 0 OR ST_Y(geom) <> 0"


@dataclass
class CoordinateRangeCounts:
    """Counts of geometries by their position relative to the range of longitudes and latitudes."""

    geometry_count: int = 0
    out_of_range_count: int = 0
    swappable_count: int = 0
    """Those out of range that would be in range with x and y exchanged."""
    origin_count: int = 0

    def add_points(self, points: np.ndarray, crs: Crs) -> np.ndarray:
        """Count the rows of an (n, 2) or (n, 3) array, and return a mask of those that are valid in `crs`."""
        abs_x, abs_y = np.abs(points[:, 0]), np.abs(points[:, 1])
        is_finite = np.isfinite(abs_x) & np.isfinite(abs_y)
        is_out_of_range = is_finite & ((abs_x > 180) | (abs_y > 90))
        self.geometry_count += int(np.count_nonzero(is_finite))
        self.out_of_range_count += int(np.count_nonzero(is_out_of_range))
        self.swappable_count += int(np.count_nonzero(is_out_of_range & (abs_x <= 90) & (abs_y <= 180)))
        self.origin_count += int(np.count_nonzero((abs_x == 0) & (abs_y == 0)))
        return is_finite & ~is_out_of_range if crs.is_angular else is_finite


def validate_coordinate_range(
    counts: CoordinateRangeCounts, columns: CoordinateColumns, crs: Crs, reporter: Reporter
) -> None:
    """Raise if the coordinates cannot be in `crs`, and report a missing CRS or suspect rows."""
    if crs == NO_CRS and counts.geometry_count:
        if counts.out_of_range_count:
            hint = t"{Option.CRS.with_value('EPSG:N')}"
        else:
            hint = t"{Option.CRS.with_value('EPSG:4326')} if they are longitudes and latitudes"
        reporter.notice(reporter.format_message(t"the coordinates have no CRS, so distances have no unit: pass {hint}"))
    if not crs.is_angular:
        return
    _validate_angular_range(counts, columns, reporter)
    if counts.origin_count > _MAX_ISOLATED_ROWS:
        notice = (
            t"{format_count(counts.origin_count, 'row')} are at (0, 0), a common placeholder for a missing location: "
            t"to exclude them, run with {Option.WHERE.with_value(_NON_ORIGIN_FILTER)}"
        )
        reporter.notice(reporter.format_message(notice))


def _validate_angular_range(counts: CoordinateRangeCounts, columns: CoordinateColumns, reporter: Reporter) -> None:
    invalid_count = counts.out_of_range_count
    if not invalid_count:
        return
    total_count = counts.geometry_count - counts.origin_count
    is_systematic = invalid_count > _MAX_ISOLATED_ROWS or invalid_count == total_count
    if counts.swappable_count > 0.9 * invalid_count:
        evidence = f"{invalid_count:,} of {total_count:,} latitudes are outside -90 to 90"
        hint = _build_swap_hint(columns)
        if is_systematic and invalid_count > total_count / 10:
            raise InputError(f"longitude and latitude appear to be swapped, because {evidence}", hint=hint)
        reporter.notice(reporter.format_message(t"{evidence}: if longitude and latitude are swapped, {hint}"))
    elif is_systematic and invalid_count > total_count / 2:
        raise InputError(
            f"{invalid_count:,} of {total_count:,} coordinates cannot be degrees "
            "(longitude -180 to 180, latitude -90 to 90)",
            hint=CRS_HINT,
        )


def _build_swap_hint(columns: CoordinateColumns) -> Template:
    if len(columns.names) == 1:
        return t"export the file with the longitude first"
    x_name, y_name = columns.names[:2]
    return t"pass {Option.X.with_value(y_name)} {Option.Y.with_value(x_name)}"
