"""Looking up coordinate reference systems in PostGIS."""

from pgoptics.db.connection import Connection
from pgoptics.model.crs import CoordinateSystem, parse_coordinate_system


def fetch_coordinate_system(connection: Connection, srid: int) -> CoordinateSystem:
    """Classify `srid`. One that `spatial_ref_sys` lacks, such as 0, is planar and has no unit."""
    row = connection.execute(t"SELECT srtext, proj4text FROM spatial_ref_sys WHERE srid = {srid}").fetchone()
    wkt, proj_string = row or (None, None)
    return parse_coordinate_system(wkt or "", proj_string or "")
