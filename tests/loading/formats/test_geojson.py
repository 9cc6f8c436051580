"""GeoJSON, and the guards around GDAL's reader."""

import http.server
import json
import math
import threading
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgoptics import InputError
from pgoptics.loading.formats import geojson
from pgoptics.runtime.cancellation import CancellationToken
from support.loader import build_feature_collection

SYNTAX_STRINGS = st.text('[]{}"\\a', max_size=4) | st.just("features")
JSON_VALUES = st.recursive(
    SYNTAX_STRINGS,
    lambda children: st.lists(children, max_size=2) | st.dictionaries(SYNTAX_STRINGS, children, max_size=2),
)


def test_unreadable_feature_is_rejected(reader):
    content = build_feature_collection({}, {}).replace('"Feature"', '"feature "', 1)
    with pytest.raises(InputError, match="only 1 of its 2 features"):
        reader.read_content(content, "in.geojson")


def test_sequence_of_collections_is_rejected(reader):
    with pytest.raises(InputError, match="one FeatureCollection"):
        reader.read_content(build_feature_collection({}) + "\n" + build_feature_collection({}), "in.geojson")


@given(
    feature_properties=st.lists(st.dictionaries(SYNTAX_STRINGS, JSON_VALUES, max_size=2), min_size=1, max_size=4),
    foreign_member=JSON_VALUES,
    chunk_bytes=st.integers(1, 50),
)
def test_feature_count_is_independent_of_content(tmp_path_factory, feature_properties, foreign_member, chunk_bytes):
    path = tmp_path_factory.getbasetemp() / "counted.geojson"
    path.write_text(build_feature_collection(*feature_properties, other=foreign_member))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(geojson, "CHUNK_BYTES", chunk_bytes)
        assert geojson.scan_geojson(path, path.name, CancellationToken()) == len(feature_properties)


def test_non_finite_literals_are_accepted(reader):
    table = reader.read_content(build_feature_collection({"value": math.nan}, {"value": math.inf}), "in.geojson")
    assert table["value"].to_pylist() == pytest.approx([math.nan, math.inf], nan_ok=True)


def test_string_properties_become_dates_but_not_numbers(loader):
    content = build_feature_collection(
        {"day": "02/01/2024", "code": "12", "mixed": 1.5}, {"day": "", "code": "13", "mixed": "n/a"}
    )
    with pytest.raises(InputError, match=r"row 1.*dates="):
        loader.load_content(content, "in.geojson")
    loader.load_content(content, "in.geojson", dates="dmy")
    assert [row[1:-1] for row in loader.fetch_rows()] == [(date(2024, 1, 2), "12", "1.5"), (None, "13", "n/a")]


def test_non_utf8_geojson_requires_encoding(reader):
    content = build_feature_collection({"name": "?"}).replace("?", "Łódź").encode("cp1250")
    with pytest.raises(InputError, match="the file's encoding"):
        reader.read_content(content, "in.geojson")
    assert reader.read_content(content, "in.geojson", encoding="cp1250")["name"].to_pylist() == ["Łódź"]


@pytest.mark.parametrize("member_name", ["crs", "CRS", r"\u0063rs"])
def test_linked_crs_is_rejected_without_request(reader, member_name):
    requested_paths = []

    class RecordingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        link = json.dumps({"type": "link", "properties": {"href": f"http://127.0.0.1:{server.server_port}/crs"}})
        content = f'{{"type": "FeatureCollection", "{member_name}" : {link}, "features": []}}'
        try:
            with pytest.raises(InputError, match="link"):
                reader.read_content(content, "in.geojson")
        finally:
            server.shutdown()
    assert not requested_paths
