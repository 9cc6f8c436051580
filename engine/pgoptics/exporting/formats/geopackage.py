"""GeoPackage, which GDAL writes."""

import tempfile
import warnings
from pathlib import Path

import pyogrio

from pgoptics.db.identifiers import deduplicate_names
from pgoptics.errors import PgopticsError
from pgoptics.exporting.described_query import DescribedQuery
from pgoptics.exporting.formats.arrow_spool import UNKNOWN_GEOMETRY_TYPE, FormatFeatures, SpooledRows, spool_rows

_RESERVED_LAYER_PREFIXES = ("gpkg", "sqlite_")
_FEATURES = FormatFeatures(has_lists=False, has_extended_geometries=True)


def write_geopackage(query: DescribedQuery, path: Path) -> int:
    """Write the rows as one layer named after the file, and return their count."""
    wkb_columns = [query.primary_geometry] if query.primary_geometry else []
    layer_name = "layer" if path.stem.lower().startswith(_RESERVED_LAYER_PREFIXES) else path.stem
    with (
        spool_rows(query, path.parent, wkb_columns=wkb_columns, features=_FEATURES) as rows,
        tempfile.TemporaryDirectory() as link_directory,
        warnings.catch_warnings(action="ignore"),  # pyogrio warns about a layer without a CRS
    ):
        geometry_options = _build_geometry_options(query, rows)
        feature_id_column = deduplicate_names([*rows.reader.schema.names, "fid"])[-1]
        # Characters such as "!" in a path are parsed as archive syntax, so GDAL writes through a symbolic link.
        directory_link = Path(link_directory, "output_directory")
        directory_link.symlink_to(path.parent.resolve())
        linked_path = directory_link / "layer.gpkg"
        try:
            pyogrio.write_arrow(
                rows.reader,
                linked_path,
                layer=layer_name,
                driver="GPKG",
                layer_options={"FID": feature_id_column},
                **geometry_options,
            )
        except RuntimeError as error:
            raise PgopticsError(f"cannot write {path.name}: {error}") from error
        linked_path.rename(path)
    return rows.row_count


def _build_geometry_options(query: DescribedQuery, rows: SpooledRows) -> dict[str, str | None]:
    """Return the arguments of `pyogrio.write_arrow` that declare the layer's geometry column, if it has one."""
    if query.primary_geometry is None:
        return {}
    content = rows.wkb_contents[query.primary_geometry.name]
    has_one_type = len(content.geometry_types) == 1
    return {
        "geometry_name": query.primary_geometry.name,
        "geometry_type": next(iter(content.geometry_types)) if has_one_type else UNKNOWN_GEOMETRY_TYPE,
        "crs": content.fetch_crs(query.connection),
    }
