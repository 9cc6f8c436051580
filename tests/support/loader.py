"""Loading test input into a table or into memory, and sample data for it."""

import io
import json
import zipfile

import pyarrow as pa
lazy import geopandas
lazy import shapely

import pgoptics
from pgoptics.loading.registry import open_dataset, validate_file
from pgoptics.model.load_options import LoadOptions
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken

BASELINE_CSV = """\
name,lon,lat,value,day,zip,open
Zürich,8.5417,47.3769,1234.5,2024-01-02,01234,true
Bern BE,7.4474,46.948,20000,2024-03-25,10115,false
Porto,-8.611,41.1496,-0.25,2023-12-01,00501,true
"""
BASELINE_HEADER, *BASELINE_ROWS = BASELINE_CSV.splitlines(keepends=True)
SEMICOLON_CSV = BASELINE_CSV.replace(",", ";")
DECIMAL_COMMA_CSV = SEMICOLON_CSV.replace(".", ",")
TRIANGLE_WKT = "POLYGON((0 0,1 0,1 1,0 0))"


class _Harness(Reporter):
    """Writes input files to `directory`, and collects the messages of the latest operation in `output`."""

    def __init__(self, directory):
        self.directory = directory
        self.output = ""

    def info(self, text):
        self.output += text + "\n"

    notice = info

    def write_file(self, content, file_name):
        path = self.directory / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path


class FileReader(_Harness):
    """Reads files into Arrow tables, without a database."""

    def read_file(self, path, **options):
        self.output = ""
        cancellation = CancellationToken()
        validate_file(path, cancellation)
        with open_dataset(path, LoadOptions(**options), self, cancellation) as dataset:
            table = pa.Table.from_batches(dataset.iterate_batches(), dataset.schema)
        assert dataset.row_count in (None, len(table))
        return table

    def read_content(self, content, file_name="in.csv", **options):
        return self.read_file(self.write_file(content, file_name), **options)


class TableLoader(_Harness):
    """Loads into the table t, and queries it."""

    def __init__(self, dsn, connection, directory):
        super().__init__(directory)
        self.database = pgoptics.connect(dsn, reporter=self)
        self.connection = connection
        connection.prepare_threshold = None  # the columns of t change between queries
        connection.execute("DROP TABLE IF EXISTS t CASCADE")

    def load_source(self, source, **options):
        self.output = ""
        return self.database.load(source, "t", replace=True, **options)

    def load_content(self, content, file_name="in.csv", **options):
        return self.load_source(self.write_file(content, file_name), **options)

    def fetch_values(self, expression):
        return [value for (value,) in self.connection.execute(f"SELECT {expression} FROM t ORDER BY id")]

    def fetch_rows(self):
        return self.connection.execute("SELECT * FROM t ORDER BY id").fetchall()

    def fetch_column_types(self):
        query = """
        SELECT attname, format_type(atttypid, atttypmod)
        FROM pg_attribute
        WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum
        """
        return dict(self.connection.execute(query).fetchall())


def create_geodataframe(*wkt_values, crs=27700, **columns):
    return geopandas.GeoDataFrame(columns, geometry=shapely.from_wkt(list(wkt_values)), crs=crs)


def build_feature_collection(*feature_properties, **members):
    point = {"type": "Point", "coordinates": [1, 2]}
    features = [{"type": "Feature", "properties": properties, "geometry": point} for properties in feature_properties]
    return json.dumps(members | {"type": "FeatureCollection", "features": features})


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
