"""The demo's data sets, with the run and the queries for each."""

import gzip
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string.templatelib import Template

from pgoptics.api.keywords import RunKeywords
from pgoptics.model.choice import Choice


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A CSV file, how to order it, and what to show."""

    description: str
    table: str
    file_stem: str
    columns: Sequence[tuple[str, Template]]
    """The names and SQL types of the CSV's columns. The last two are the coordinates."""
    srid: int
    read_csv: Callable[[], bytes]
    eps: float | str
    min_pts: int
    run_keywords: RunKeywords
    choice: Choice
    queries: Mapping[str, str]
    """SQL for the user to try, by description. {run} is the run's id, and {table} its source."""


_TEXTBOOK_POINTS = (
    "id,x,y a,2,3 b,2,4 c,1,4 d,1,3 e,2,2 f,3,2 g,8,7 h,8,6 i,7,7 j,7,6 k,8,5 "
    "l,100,2 m,8,20 n,8,19 o,7,18 p,7,17 q,8,21"
)

DATASETS = frozendict(
    {
        "places": Dataset(
            description="Australia's towns and suburbs, from GeoNames (geonames.org, CC BY 4.0)",
            table="pgoptics_demo_places",
            file_stem="pgoptics-demo",
            columns=[
                ("id", t"bigint"),
                ("name", t"text"),
                ("population", t"integer"),
                ("lon", t"float8"),
                ("lat", t"float8"),
            ],
            srid=4326,
            read_csv=lambda: gzip.decompress(files(__package__).joinpath("places.csv.gz").read_bytes()),
            eps="200km",
            min_pts=15,
            run_keywords={"tiles": 4},  # a table this small would otherwise be scanned without using its spatial index
            choice=Choice(hdbscan=True),
            queries={
                "The largest clusters, each named after its largest town": (
                    "SELECT cluster_id, count(*) AS places, (array_agg(name ORDER BY population DESC))[1] AS town\n"
                    "FROM optics.hdbscan({run}) JOIN {table} ON id = point_id\n"
                    "WHERE cluster_id IS NOT NULL GROUP BY cluster_id ORDER BY places DESC LIMIT 10;"
                ),
                "DBSCAN at any distance up to 200 km, with no new run": (
                    "SELECT metres, count(DISTINCT cluster_id) AS clusters, count(*) - count(cluster_id) AS noise\n"
                    "FROM unnest(ARRAY[5000, 20000, 80000]) metres, optics.dbscan({run}, metres)\n"
                    "GROUP BY metres ORDER BY metres;"
                ),
            },
        ),
        "textbook": Dataset(
            description="the textbook case: 17 points in three groups, with two outliers",
            table="pgoptics_demo_textbook",
            file_stem="pgoptics-demo-textbook",
            columns=[("id", t"text"), ("x", t"float8"), ("y", t"float8")],
            srid=0,
            read_csv=lambda: _TEXTBOOK_POINTS.replace(" ", "\n").encode(),
            eps=2,
            min_pts=4,
            run_keywords={"start": "core"},
            choice=Choice(cut=2),
            queries={
                "The ordering": (
                    "SELECT position, point_key, reachability, core_distance\n"
                    "FROM optics.ordering WHERE run_id = {run} ORDER BY position;"
                ),
                "At 1.5 the third group is noise": (
                    "SELECT cluster_id, string_agg(point_key, ' ' ORDER BY point_key) AS points\n"
                    "FROM optics.dbscan({run}, 1.5) GROUP BY cluster_id ORDER BY cluster_id;"
                ),
            },
        ),
    }
)
