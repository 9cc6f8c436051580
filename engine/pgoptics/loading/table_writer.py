"""Writing a dataset to a staging table."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from string.templatelib import Template
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from psycopg import sql

from pgoptics.db.connection import Connection
from pgoptics.db.copy_format import COPY_HEADER, COPY_TRAILER
from pgoptics.db.identifiers import GEOMETRY_COLUMN, KEY_COLUMN, deduplicate_names
from pgoptics.errors import InputError
from pgoptics.loading.coordinates.detection import CoordinateColumns, find_coordinate_columns
from pgoptics.loading.coordinates.points import extract_points
from pgoptics.loading.coordinates.range_check import CoordinateRangeCounts, validate_coordinate_range
from pgoptics.loading.copy_encoder import encode_points, encode_rows
from pgoptics.loading.crs_lookup import NO_CRS, WGS_84, Crs, resolve_crs
from pgoptics.loading.dataset import Dataset, validate_column_count
from pgoptics.loading.geometry_column import apply_geometry_type, build_geometry_type_sql, parse_geometry_column
from pgoptics.loading.names import format_names, quote_value
from pgoptics.loading.sql_types import NUMBER_TYPES, SqlType, get_sql_type
from pgoptics.loading.staging_table import LoadTarget, create_staging_table, promote_key_column
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken

_RESERVED_NAMES = (KEY_COLUMN, GEOMETRY_COLUMN, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


@dataclass(frozen=True)
class StagedTable:
    """A staging table with all of its rows. `srid` and `geometry_type` are None if it has no `geom`."""

    identifier: sql.Identifier
    row_count: int
    null_geometry_count: int = 0
    srid: int | None = None
    geometry_type: str | None = None


class _GeometryEncoder(NamedTuple):
    """The type of `geom` during COPY, and the function that computes its values from a batch."""

    sql_type: Template
    encode_batch: Callable[[pa.RecordBatch], pa.Array]


class _PointEncodingError(Exception):
    """A batch contradicts the point type or the CRS that was assumed from the first batch."""


class TableWriter:
    """Creates and fills one staging table, in the caller's transaction."""

    def __init__(
        self,
        connection: Connection,
        target: LoadTarget,
        dataset: Dataset,
        *,
        options: LoadOptions,
        reporter: Reporter,
        cancellation: CancellationToken,
    ) -> None:
        self._connection = connection
        self._target = target
        self._dataset = dataset
        self._options = options
        self._reporter = reporter
        self._cancellation = cancellation
        self._output_names: dict[str, str] = {}
        """Maps each dataset column that is loaded to its name in the table."""
        self._key_candidate: str | None = None
        """The dataset column that becomes the key if it holds distinct integers."""

    def write_table(self) -> StagedTable:
        """Copy every row, then set up the geometry column and the key."""
        validate_column_count(len(self._dataset.schema))
        staged_table = self._write_rows()
        self._reporter.stage("indexing")
        self._promote_key_candidate(staged_table.identifier)
        return staged_table

    def _write_rows(self) -> StagedTable:
        """Send points as final EWKB. Other geometries are parsed by the server, which rewrites the table twice."""
        with closing(self._dataset.iterate_batches()) as remaining_batches:
            first_batch = next(remaining_batches, pa.RecordBatch.from_pylist([], self._dataset.schema))
            batches = chain([first_batch], remaining_batches)
            columns = find_coordinate_columns(self._dataset, first_batch, self._options)
            self._select_output_columns(columns, first_batch)
            if columns is None:
                return self._write_without_geometry(batches)
            if not columns.is_native:
                self._reporter.info(f"coordinates: {format_names(columns.names)}")
            declared_crs = self._resolve_declared_crs(columns)
            first_points = extract_points(first_batch, columns)
            if first_points is None:
                return self._write_geometries(batches, columns, declared_crs)
            with suppress(_PointEncodingError), self._connection.transaction():
                return self._write_points(batches, columns, declared_crs, first_points.shape[1])
        # The savepoint was rolled back, so start again from the first row.
        with closing(self._dataset.iterate_batches()) as batches_from_start:
            return self._write_geometries(batches_from_start, columns, declared_crs)

    def _select_output_columns(self, columns: CoordinateColumns | None, first_batch: pa.RecordBatch) -> None:
        native_geometry = columns.names[0] if columns and columns.is_native else None
        excluded_names = (native_geometry, self._dataset.feature_id_column)
        names = [name for name in self._dataset.schema.names if name not in excluded_names]
        self._key_candidate = self._find_key_candidate(names, first_batch)
        if self._key_candidate:
            names = [self._key_candidate, *(name for name in names if name != self._key_candidate)]
        self._output_names = dict(zip(names, deduplicate_names(names, _RESERVED_NAMES), strict=True))
        for name, output_name in self._output_names.items():
            if name not in (output_name, self._key_candidate):
                self._reporter.info(f"column {quote_value(name)} is loaded as {quote_value(output_name)}")

    def _find_key_candidate(self, names: list[str], first_batch: pa.RecordBatch) -> str | None:
        id_column = next((name for name in names if name.lower() == KEY_COLUMN), None)
        if id_column:
            return id_column if self._get_column_type(id_column) in NUMBER_TYPES else None
        feature_id_column = self._dataset.feature_id_column
        if not feature_id_column:
            return None
        # Feature ids that count from 0 are generated by GDAL, and are not in the file.
        first_ids = first_batch[feature_id_column][:3].to_pylist()
        return None if first_ids == list(range(len(first_ids))) else feature_id_column

    def _get_column_type(self, name: str) -> SqlType:
        return get_sql_type(self._dataset.schema.field(name).type)

    def _promote_key_candidate(self, staging_table: sql.Identifier) -> None:
        if not self._key_candidate:
            return
        output_name = self._output_names[self._key_candidate]
        if not promote_key_column(self._connection, staging_table, output_name):
            self._reporter.notice(
                f"column {quote_value(self._key_candidate)} has null, duplicate or fractional values, "
                f"so it is loaded as {quote_value(output_name)} and {KEY_COLUMN} is the row number"
            )

    def _resolve_declared_crs(self, columns: CoordinateColumns) -> Crs | None:
        """Return the CRS that the options, the file or the column names declare, in that order of precedence."""
        declaration = self._options.crs
        if declaration is None and columns.is_native:
            declaration = self._dataset.crs
        if declaration is not None:
            return resolve_crs(self._connection, declaration)
        return WGS_84 if columns.has_angular_names else None

    def _write_without_geometry(self, batches: Iterable[pa.RecordBatch]) -> StagedTable:
        hint = t"name them with {Option.X} and {Option.Y}"
        if self._options.crs is not None:
            raise InputError(t"{Option.CRS} is given, but no coordinates were found", hint=hint)
        notice = t"no coordinates were found: {hint}, or run with {Option.COLUMNS}"
        self._reporter.notice(self._reporter.format_message(notice))
        return StagedTable(*self._copy_batches(batches, None))

    def _write_points(
        self,
        batches: Iterable[pa.RecordBatch],
        columns: CoordinateColumns,
        declared_crs: Crs | None,
        dimension_count: int,
    ) -> StagedTable:
        is_crs_assumed = declared_crs is None and columns.is_wkt
        crs = declared_crs or (WGS_84 if is_crs_assumed else NO_CRS)
        range_counts = CoordinateRangeCounts()
        geometry_count = 0

        def encode_batch(batch: pa.RecordBatch) -> pa.Array:
            nonlocal geometry_count
            points = extract_points(batch, columns)
            if points is None or points.shape[1] != dimension_count:
                raise _PointEncodingError
            is_valid = range_counts.add_points(points, crs)
            if is_crs_assumed and range_counts.out_of_range_count:
                raise _PointEncodingError
            geometry_count += int(is_valid.sum())
            return encode_points(points, is_valid, crs.srid)

        geometry_type = "PointZ" if dimension_count == 3 else "Point"
        encoder = _GeometryEncoder(build_geometry_type_sql(geometry_type, crs.srid), encode_batch)
        staging_table, row_count = self._copy_batches(batches, encoder)
        self._validate_crs(range_counts, columns, crs, declared_crs)
        return StagedTable(staging_table, row_count, row_count - geometry_count, crs.srid, geometry_type)

    def _write_geometries(
        self, batches: Iterable[pa.RecordBatch], columns: CoordinateColumns, declared_crs: Crs | None
    ) -> StagedTable:
        sql_type = SqlType.BYTEA if columns.is_native else SqlType.TEXT
        encoder = _GeometryEncoder(sql_type.build_sql(), lambda batch: batch[columns.names[0]])
        staging_table, row_count = self._copy_batches(batches, encoder)
        self._reporter.stage("parsing geometries")
        summary = parse_geometry_column(self._connection, staging_table)
        if len(summary.srids) > 1:
            raise InputError(
                f"the geometries must have one SRID, got {summary.srids[:10]}", hint="transform them to one CRS"
            )
        if declared_crs is None and summary.srids:
            declared_crs = resolve_crs(self._connection, summary.srids[0])
        crs = declared_crs or (WGS_84 if columns.is_wkt and not summary.out_of_range_count else NO_CRS)
        range_counts = CoordinateRangeCounts(
            summary.geometry_count, summary.out_of_range_count, summary.swappable_count
        )
        self._validate_crs(range_counts, columns, crs, declared_crs)
        geometry_type = apply_geometry_type(self._connection, staging_table, summary, crs.srid)
        return StagedTable(staging_table, row_count, row_count - summary.geometry_count, crs.srid, geometry_type)

    def _validate_crs(
        self, range_counts: CoordinateRangeCounts, columns: CoordinateColumns, crs: Crs, declared_crs: Crs | None
    ) -> None:
        if declared_crs != NO_CRS:
            validate_coordinate_range(range_counts, columns, crs, self._reporter)
        if declared_crs is None and crs == WGS_84:
            message = t"the coordinates are assumed to be longitudes and latitudes: if they are not, pass {Option.CRS}"
            self._reporter.info(self._reporter.format_message(message))

    def _copy_batches(
        self, batches: Iterable[pa.RecordBatch], geometry_encoder: _GeometryEncoder | None
    ) -> tuple[sql.Identifier, int]:
        """Create the staging table, stream `batches` into it, and return it with its row count."""
        definitions = [(KEY_COLUMN, SqlType.BIGINT.build_sql())]
        for name, output_name in self._output_names.items():
            definitions.append((output_name, self._get_column_type(name).build_sql()))
        if geometry_encoder:
            definitions.append((GEOMETRY_COLUMN, geometry_encoder.sql_type))
        staging_table = create_staging_table(self._connection, self._target, definitions)

        self._reporter.stage("loading", self._dataset.row_count)
        row_count = 0
        # A second thread sends each batch while this one reads and encodes the next.
        with (
            self._connection.cursor() as cursor,
            cursor.copy(t"COPY {staging_table:i} FROM STDIN (FORMAT binary, FREEZE)") as copy,
            ThreadPoolExecutor(1) as sender,
        ):
            pending_write = sender.submit(copy.write, COPY_HEADER)
            for batch in filter(len, batches):
                self._cancellation.raise_if_cancelled()
                data = self._encode_batch(batch, row_count, geometry_encoder)
                pending_write.result()
                pending_write = sender.submit(copy.write, data)
                row_count += len(batch)
                self._reporter.advance(len(batch))
            pending_write.result()
            copy.write(COPY_TRAILER)
        return staging_table, row_count

    def _encode_batch(
        self, batch: pa.RecordBatch, row_offset: int, geometry_encoder: _GeometryEncoder | None
    ) -> memoryview:
        if self._dataset.default_keys is None:
            keys = pa.array(np.arange(row_offset + 1, row_offset + 1 + len(batch)))
        else:
            keys = self._dataset.default_keys.slice(row_offset, len(batch))
        arrays = [keys, *(batch[name] for name in self._output_names)]
        if geometry_encoder:
            arrays.append(geometry_encoder.encode_batch(batch))
        return encode_rows(arrays)
