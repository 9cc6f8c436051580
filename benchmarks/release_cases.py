"""The inputs and options on which compare_release.py compares the results of two versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from string.templatelib import Template

from inputs import GeneratedInput

TOWNS = GeneratedInput("towns", 6000)
GEOGRAPHIC_TOWNS = GeneratedInput("towns", 6000, is_geographic=True)


@dataclass(frozen=True)
class DerivedInput:
    """A table with the rows of `base` and the columns of `select_list`."""

    base: GeneratedInput
    select_list: Template
    primary_key: tuple[str, ...] = ("id",)


@dataclass(frozen=True)
class FileInput:
    """A real data set, by its path in the data directory, and the options of `Database.load`."""

    path: str
    options: Mapping[str, object] = frozendict()


type Input = GeneratedInput | DerivedInput | FileInput


class OrderingCase:
    """An input and the options of `Database.run`. With `is_large`, only one extraction per method is recorded."""

    def __init__(self, source: Input, *, is_large: bool = False, **options: object) -> None:
        self.source = source
        self.is_large = is_large
        self.options = options


# It includes rows that a run skips: NULL geometries, zero weights and NULL times.
_ATTRIBUTES = DerivedInput(
    TOWNS,
    t"""
    id,
    CASE WHEN mod(id, 997) > 0 THEN geom END::geometry(Point, 27700) AS geom,
    mod(id * id, 7) AS weight,
    (ARRAY['north', 'süd', '', NULL])[1 + mod(id, 4)] AS category,
    CASE WHEN mod(id, 991) > 0 THEN timestamptz '2024-01-01 00:00Z' + mod(id * 7919, 9973) * interval '1 s' END AS at,
    mod(id * 7919, 9973)::float8 AS elapsed
    """,
)
_TEXT_KEY = DerivedInput(TOWNS, t"""'é "' || md5(id::text) || ',' AS id, geom""")
_COMPOSITE_KEY = DerivedInput(
    TOWNS, t"date '2024-01-01' + mod(id, 50)::int AS day, 'n, ' || id / 50 AS code, geom", ("day", "code")
)
_GEOGRAPHY = DerivedInput(GEOGRAPHIC_TOWNS, t"id, geom::geography(Point, 4326) AS geom")
_WEB_MERCATOR = DerivedInput(GEOGRAPHIC_TOWNS, t"id, ST_Transform(geom, 3857)::geometry(Point, 3857) AS geom")
_ANTIMERIDIAN = DerivedInput(
    GeneratedInput("roads", 6000, is_geographic=True),
    t"id, ST_WrapX(ST_Translate(geom, 179.8, 0), 180, -360)::geometry(Point, 4326) AS geom",
)
_POLE = DerivedInput(
    GeneratedInput("uniform", 6000),
    t"id, ST_Point(ST_X(geom) / 21.4 - 180, 90 - ST_Y(geom) / 2e5, 4326)::geometry(Point, 4326) AS geom",
)
_PLANAR_Z = DerivedInput(TOWNS, t"id, ST_Force3D(geom, mod(id * 31, 200))::geometry(PointZ, 27700) AS geom")
_GEOGRAPHIC_Z = DerivedInput(
    GEOGRAPHIC_TOWNS, t"id, ST_Force3D(geom, mod(id * 31, 200))::geometry(PointZ, 4326) AS geom"
)
_LINES = DerivedInput(TOWNS, t"id, ST_MakeLine(geom, ST_Translate(geom, 9, 4))::geometry(LineString, 27700) AS geom")
_POLYGONS = DerivedInput(TOWNS, t"id, ST_Expand(geom, 1 + mod(id, 5))::geometry(Polygon, 27700) AS geom")
_HEAVY_DUPLICATES = DerivedInput(TOWNS, t"id, ST_SnapToGrid(geom, 400)::geometry(Point, 27700) AS geom")
_BLOBS_3D, _BLOBS_16D = GeneratedInput("3d", 6000), GeneratedInput("16d", 4000)
_BRITISH_GRID = frozendict(crs="EPSG:27700")

ORDERING_CASES = frozendict(
    {
        "planar": OrderingCase(TOWNS, eps=200, min_pts=10),
        "planar_tiles": OrderingCase(TOWNS, eps=200, min_pts=10, tiles=9),
        "planar_sql": OrderingCase(TOWNS, eps=100, min_pts=10, method="sql"),
        "infinite_eps": OrderingCase(TOWNS),
        "start_core": OrderingCase(TOWNS, eps="0.1km", min_pts=10, start="core"),
        "min_pts_1": OrderingCase(TOWNS, eps=100, min_pts=1),
        "min_pts_2": OrderingCase(TOWNS, eps=200, min_pts=2, workers=1),
        "min_pts_200": OrderingCase(TOWNS, eps=800, min_pts=200),
        "filtered": OrderingCase(TOWNS, eps=400, where="id % 3 = 0"),
        "empty": OrderingCase(TOWNS, eps=200, where="id < 0"),
        "fewer_than_min_pts": OrderingCase(TOWNS, where="id < 3"),
        "grid": OrderingCase(GeneratedInput("grid", 4900), eps=250, min_pts=10),
        "roads": OrderingCase(GeneratedInput("roads", 6000), eps=200, min_pts=10),
        "duplicates": OrderingCase(GeneratedInput("duplicates", 6000), eps=400, min_pts=10, tiles=4),
        "heavy_duplicates": OrderingCase(_HEAVY_DUPLICATES, min_pts=10),
        "lonlat": OrderingCase(GEOGRAPHIC_TOWNS, eps="200m", min_pts=10),
        "lonlat_tiles": OrderingCase(GEOGRAPHIC_TOWNS, eps="200m", min_pts=10, tiles=9),
        "lonlat_infinite_eps": OrderingCase(GEOGRAPHIC_TOWNS, min_pts=10),
        "lonlat_sql": OrderingCase(GEOGRAPHIC_TOWNS, eps="80m", method="sql"),
        "geography": OrderingCase(_GEOGRAPHY, eps="200m", min_pts=10, tiles=4),
        "web_mercator": OrderingCase(_WEB_MERCATOR, eps="200m", min_pts=10, tiles=4),
        "antimeridian": OrderingCase(_ANTIMERIDIAN, eps="200m", min_pts=10, tiles=9),
        "pole": OrderingCase(_POLE, eps="200m", min_pts=10, tiles=4),
        "planar_z": OrderingCase(_PLANAR_Z, eps=300, z=True),
        "lonlat_z": OrderingCase(_GEOGRAPHIC_Z, eps=300, z=True),
        "timestamp": OrderingCase(_ATTRIBUTES, eps=300, time="at", time_scale="10min=50m"),
        "numeric_time": OrderingCase(_ATTRIBUTES, time="elapsed", time_scale="7=1m"),
        "weights": OrderingCase(_ATTRIBUTES, eps=200, min_pts=20, weight="weight"),
        "groups": OrderingCase(_ATTRIBUTES, eps=400, by="category"),
        "many_groups": OrderingCase(GeneratedInput("towns", 6000, group_count=300), by="part"),
        "combined_tiles": OrderingCase(
            _ATTRIBUTES, eps=400, min_pts=12, weight="weight", by="category", time="at", time_scale="1h=50m", tiles=4
        ),
        "combined_sql": OrderingCase(_ATTRIBUTES, eps=150, weight="weight", by="category", method="sql", start="core"),
        "text_key": OrderingCase(_TEXT_KEY, eps=200, tiles=4),
        "uuid_key": OrderingCase(GeneratedInput("towns", 6000, has_uuid_key=True), eps=200),
        "composite_key": OrderingCase(_COMPOSITE_KEY, eps=200),
        "lines": OrderingCase(_LINES, eps=60),
        "polygons": OrderingCase(_POLYGONS, eps=60),
        "columns": OrderingCase(_BLOBS_3D, eps=1, min_pts=10, columns=_BLOBS_3D.feature_columns),
        "columns_standardize": OrderingCase(_BLOBS_16D, columns=_BLOBS_16D.feature_columns, standardize=True),
        "memory_budget_tiles": OrderingCase(
            GeneratedInput("skewed", 600_000), eps=200, min_pts=10, memory="256MB", workers=1, is_large=True
        ),
        "memory_budget_scan": OrderingCase(
            GeneratedInput("skewed", 600_000), min_pts=10, memory="256MB", workers=1, is_large=True
        ),
        "gb_postcodes_bng": OrderingCase(
            FileInput("gb_postcodes_bng.csv.gz", _BRITISH_GRID), eps=1000, min_pts=10, is_large=True
        ),
        "gb_postcodes": OrderingCase(FileInput("gb_postcodes.csv.gz"), eps="1km", min_pts=10, tiles=8, is_large=True),
        "vancouver_trees": OrderingCase(FileInput("vancouver_trees.csv.gz"), eps="100m", is_large=True),
        "lancashire_asb": OrderingCase(FileInput("lancashire_asb.csv.gz"), min_pts=20, is_large=True),
        "earthquakes": OrderingCase(FileInput("earthquakes_m55.csv.gz"), eps="300km", min_pts=10, tiles=6),
        "lidar": OrderingCase(FileInput("lidar_autzen.csv.gz"), eps=10, min_pts=10, z=True, is_large=True),
        "chicago_assaults": OrderingCase(
            FileInput("chicago_assaults.csv.gz"),
            eps="500m",
            by="location_type",
            time="occurred_at",
            time_scale="30d=100m",
            is_large=True,
        ),
        "glass": OrderingCase(FileInput("glass.csv.gz"), columns=["RI", "Na", "Mg", "Al", "Si"], standardize=True),
        "helsinki_buildings": OrderingCase(FileInput("helsinki_buildings.geojson"), eps="50m", min_pts=4),
        "helsinki_streets": OrderingCase(FileInput("helsinki_streets.geojson"), eps="20m"),
        "crimes_in_feet": OrderingCase(FileInput("files/geodanet/crimes.shp"), eps="300m"),
    }
)

# Real files that are loaded but not ordered.
LOAD_CASES = frozendict(
    {
        "load_stations": FileInput("files/D_Bahnhof_2017_09.csv", frozendict(encoding="cp850")),
        "load_meteorites": FileInput("files/Meteorite_Landings.csv"),
        "load_wkt": FileInput("files/world_wkt.csv"),
        "load_geopackage": FileInput("files/bubenec.gpkg", frozendict(layer="buildings")),
        "load_geoparquet": FileInput("files/natural-earth_cities_geo.parquet"),
        "load_text": FileInput("clinc150.csv.gz"),
        "load_integers": FileInput("uci_letter.csv.gz"),
    }
)

CASE_NAMES = (*ORDERING_CASES, *LOAD_CASES, "load_generated", "estimator")


def get_required_file(case_name: str) -> str | None:
    """Return the path of the real data set that a case reads, or None if its input is generated."""
    source = ORDERING_CASES[case_name].source if case_name in ORDERING_CASES else LOAD_CASES.get(case_name)
    return source.path if isinstance(source, FileInput) else None
