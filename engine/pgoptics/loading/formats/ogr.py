"""GeoPackage, Shapefile and FlatGeobuf, and the GDAL reader that GeoJSON also uses.

GDAL chooses a driver by a file's content, and some drivers open other files and network addresses. So it is given a
file only in a private directory, and only after the file's signature has been checked against its suffix.
"""

import re
import struct
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from pgoptics.db.identifiers import deduplicate_names
from pgoptics.errors import InputError
from pgoptics.loading.compression import make_encoding_error
from pgoptics.loading.dataset import Dataset, ReadContext
from pgoptics.loading.names import quote_value, select_layer
from pgoptics.loading.text.string_columns import convert_string_columns
from pgoptics.model.units import format_count
from pgoptics.progress import Reporter
from pgoptics.runtime.optional_dependencies import import_optional_dependency

_BATCH_ROWS = 16_384
_SIGNATURES = frozendict({".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb\x03fgb"})
_SHAPEFILE_SIDECAR_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg")
_MAX_REPORTED_WARNINGS = 5
_MAX_MESSAGE_CHARACTERS = 300


def read_binary_layer(path: Path, context: ReadContext) -> Dataset:
    """Read a GeoPackage, a Shapefile or a FlatGeobuf file."""
    suffix = path.suffix.lower()
    reader = OgrReader(str(context.temporary_directory / f"layer{suffix}"), path.name, context)
    context.reporter.stage("reading")
    _validate_signature(path)
    paths_by_suffix = _find_shapefile_parts(path, context.reporter) if suffix == ".shp" else {suffix: path}
    for part_suffix, part_path in paths_by_suffix.items():
        (context.temporary_directory / f"layer{part_suffix}").symlink_to(part_path.resolve())

    if suffix == ".gpkg":
        reader.select_layer(context.options.layer)
    if suffix == ".shp":
        # A Shapefile's feature count includes deleted records.
        return reader.read_layer(reader.count_features(), encoding=context.options.encoding, is_count_exact=False)
    return reader.read_layer(reader.count_features())


class OgrReader:
    """Reads one GDAL data source. GDAL's errors become `InputError`, and its first warnings become notices."""

    def __init__(self, data_source: str, display_name: str, context: ReadContext) -> None:
        self._pyogrio = import_optional_dependency("pyogrio", "files")
        self._data_source = data_source
        self._display_name = display_name
        self._context = context
        self._layer: str | None = None
        self._temporary_path_pattern = re.compile(
            rf"(GeoJSON:)?{re.escape(str(context.temporary_directory))}/layer\.\w+"
        )
        self._reported_warnings: set[str] = set()

    def select_layer(self, requested: str | None) -> None:
        """Choose the layer to read: `requested` or, by default, the only one that has geometries."""
        with self._translate_messages():
            geometry_types = dict(self._pyogrio.list_layers(self._data_source).tolist())
        spatial_layers = [name for name, geometry_type in geometry_types.items() if geometry_type]
        self._layer = select_layer(requested, list(geometry_types), spatial_layers, "layer")

    def count_features(self) -> int | None:
        """Return the feature count that the file declares, or None if it is unknown or 0."""
        with self._translate_messages():
            feature_count = self._pyogrio.read_info(self._data_source, layer=self._layer)["features"]
        return feature_count if feature_count > 0 else None

    def read_layer(
        self,
        feature_count: int | None,
        *,
        encoding: str | None = None,
        is_count_exact: bool = True,
        missing_feature_detail: str = "",
    ) -> Dataset:
        """Return the layer's features. If `is_count_exact`, reading fewer than `feature_count` is an error."""
        metadata, unconsumed_stream = self._open_stream(encoding)
        # GDAL puts the feature id first and the geometry last.
        _, *field_names = unconsumed_stream.schema.names
        *names, feature_id_column = deduplicate_names([*field_names, metadata.get("fid_column") or "fid"])
        schema = pa.schema(map(pa.Field.with_name, unconsumed_stream.schema, [feature_id_column, *names], strict=True))

        def iterate_batches() -> Generator[pa.RecordBatch]:
            nonlocal unconsumed_stream
            stream = self._open_stream(encoding)[1] if unconsumed_stream is None else unconsumed_stream
            unconsumed_stream = None
            row_count = 0
            while (batch := self._read_batch(stream)) is not None:
                row_count += len(batch)
                yield batch.rename_columns(schema.names)
            if is_count_exact and feature_count and row_count < feature_count:
                cause = f"only {row_count:,} of its {format_count(feature_count, 'feature')} can be read"
                raise _make_read_error(self._display_name, cause + missing_feature_detail)

        dataset = Dataset(
            schema,
            iterate_batches,
            row_count=feature_count,
            geometry_column=names[-1] if metadata["geometry_type"] else None,
            crs=metadata["crs"],
            feature_id_column=feature_id_column,
        )
        return convert_string_columns(dataset, self._context.options, self._context.reporter)

    def _open_stream(self, encoding: str | None) -> tuple[Mapping[str, Any], pa.RecordBatchReader]:
        with self._translate_messages():
            return self._context.resources.enter_context(
                self._pyogrio.open_arrow(
                    self._data_source,
                    layer=self._layer,
                    encoding=encoding,
                    use_pyarrow=True,
                    batch_size=_BATCH_ROWS,
                    return_fids=True,
                )
            )

    def _read_batch(self, stream: pa.RecordBatchReader) -> pa.RecordBatch | None:
        self._context.cancellation.raise_if_cancelled()
        with self._translate_messages():
            batch = next(stream, None)
        if batch is not None:
            _validate_utf8(batch, self._context.options.encoding)
        return batch

    @contextmanager
    def _translate_messages(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True, action="default") as caught_warnings:
            try:
                yield
            except (RuntimeError, OSError, ValueError) as error:
                raise _make_read_error(self._display_name, self._format_message(error)) from error
        for warning in caught_warnings or ():
            text = self._format_message(warning.message)
            if text not in self._reported_warnings and len(self._reported_warnings) < _MAX_REPORTED_WARNINGS:
                self._reported_warnings.add(text)
                self._context.reporter.notice(text)

    def _format_message(self, message: object) -> str:
        """Return GDAL's message on one line, with the user's file name in place of the temporary path."""
        text = str(message).partition("It might help to specify the correct driver")[0]
        text = self._temporary_path_pattern.sub(lambda _: self._display_name, text)
        return " ".join(text.split())[:_MAX_MESSAGE_CHARACTERS].rstrip(".;")


def _validate_signature(path: Path) -> None:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        header = file.read(16)
    # GDAL's text drivers, such as VRT, search the header only as far as its first NUL byte.
    if not header.startswith(_SIGNATURES[suffix]) or b"\0" not in header:
        raise InputError(f"{path.name} is not a {suffix} file", hint="give it the suffix of its actual format")


def _find_shapefile_parts(path: Path, reporter: Reporter) -> dict[str, Path]:
    """Return the files of a Shapefile by lower-case suffix, and raise if one is missing or truncated."""
    paths_by_suffix = {".shp": path}
    for suffix in _SHAPEFILE_SIDECAR_SUFFIXES:
        for sidecar_path in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
            if sidecar_path.is_file():
                paths_by_suffix.setdefault(suffix, sidecar_path)
    if ".shx" not in paths_by_suffix:
        raise InputError(f"{path.stem}.shx is missing", hint=f"a Shapefile needs it in the directory of {path.name}")
    if ".dbf" not in paths_by_suffix:
        reporter.notice(f"{path.stem}.dbf is missing, so the geometries are loaded without their attributes")
    # GDAL reads a truncated Shapefile without an error.
    for suffix in (".shp", ".shx", ".dbf"):
        part_path = paths_by_suffix.get(suffix)
        if part_path and part_path.stat().st_size < _read_declared_size(part_path):
            raise _make_read_error(part_path.name, "it is truncated")
    return paths_by_suffix


def _read_declared_size(path: Path) -> int:
    """Return the file size, in bytes, that the header of a .shp, .shx or .dbf file declares."""
    with path.open("rb") as file:
        header = file.read(28).ljust(28, b"\x7f")  # the padding makes a truncated header declare a large size
    if path.suffix.lower() == ".dbf":
        record_count, header_size, record_size = struct.unpack_from("<IHH", header, 4)
        return header_size + record_count * record_size
    return 2 * int.from_bytes(header[24:], "big")  # in 16-bit words


def _validate_utf8(batch: pa.RecordBatch, encoding: str | None) -> None:
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_string(values.type):
            try:
                values.validate(full=True)
            except pa.ArrowInvalid:
                raise make_encoding_error(encoding, f"in column {quote_value(name)}") from None


def _make_read_error(display_name: str, cause: str) -> InputError:
    return InputError(f"cannot read {display_name} ({cause})", hint="export it again")
