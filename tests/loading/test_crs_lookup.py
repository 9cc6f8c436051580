"""Identifying the CRS that a user or a file declares."""

import json

import pyproj
import pytest

from pgoptics import InputError
from pgoptics.loading import crs_lookup
from pgoptics.loading.crs_lookup import NO_CRS, WGS_84, Crs, parse_crs_declaration, resolve_crs

CUSTOM_PROJ_STRING = "+proj=laea +lat_0=11 +lon_0=12"


@pytest.fixture
def forbid_pyproj(monkeypatch):
    monkeypatch.setattr(crs_lookup, "import_optional_dependency", lambda name, extra: pytest.fail(f"imported {name}"))


def format_crs(definition, syntax):
    crs = pyproj.CRS(definition)
    return crs.to_json() if syntax == "PROJJSON" else crs.to_wkt(syntax)


@pytest.mark.parametrize("syntax", ["PROJJSON", "WKT2_2019", "WKT1_GDAL"])
@pytest.mark.parametrize(
    ("definition", "expected_code"),
    [("EPSG:27700", "EPSG:27700"), ("EPSG:27700+5701", "EPSG:27700"), (CUSTOM_PROJ_STRING, "")],
)
def test_parse_declaration_finds_horizontal_code(syntax, definition, expected_code):
    assert parse_crs_declaration(format_crs(definition, syntax))[1] == expected_code


@pytest.mark.parametrize("syntax", ["PROJJSON", "WKT2_2019"])
def test_parse_declaration_uses_code_of_compound_crs(syntax):
    assert parse_crs_declaration(format_crs("EPSG:7405", syntax))[1] == "EPSG:7405"


def test_parse_declaration_reads_code_of_bound_crs():
    wkt = format_crs("EPSG:27700", "WKT1_GDAL")
    bound_wkt = wkt.replace('AUTHORITY["EPSG","6277"]', 'TOWGS84[446,-125,542,0,0,0,0],AUTHORITY["EPSG","6277"]')
    assert pyproj.CRS(bound_wkt).is_bound
    assert parse_crs_declaration(bound_wkt) == ("OSGB36 / British National Grid", "EPSG:27700")


def test_parse_declaration_identifies_definition_without_code():
    definition = pyproj.CRS("EPSG:27700").to_json_dict()
    del definition["id"]
    assert parse_crs_declaration(json.dumps(definition))[1] == "EPSG:27700"
    assert parse_crs_declaration(format_crs("EPSG:27700", "WKT1_ESRI"))[1] == "EPSG:27700"


@pytest.mark.parametrize("declaration", ["{", "{}", '{"id": 7}', '{"components": []}', 'PROJCS["a"', '["a"]'])
def test_parse_declaration_gives_no_code_for_invalid_definition(declaration):
    assert parse_crs_declaration(declaration)[1] == ""


@pytest.mark.usefixtures("forbid_pyproj")
@pytest.mark.parametrize(
    ("declaration", "expected_code"),
    [
        ("EPSG:27700", "EPSG:27700"),
        ('{"id": {"authority": "EPSG", "code": 27700}}', "EPSG:27700"),
        ('LOCAL_CS["Undefined Cartesian SRS"]', "none"),
        ('{"init": "epsg:27700"}', ""),
    ],
)
def test_parse_declaration_does_not_import_pyproj(declaration, expected_code):
    assert parse_crs_declaration(declaration)[1] == expected_code


@pytest.mark.usefixtures("forbid_pyproj")
@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        (27700, Crs(27700, is_angular=False)),
        ("epsg:3857", Crs(3857, is_angular=False)),
        ("urn:ogc:def:crs:EPSG::4258", Crs(4258, is_angular=True)),
        ("OGC:CRS84", WGS_84),
        ("none", NO_CRS),
    ],
)
def test_resolve_crs_by_code(connection, declaration, expected):
    assert resolve_crs(connection, declaration) == expected


def test_resolve_crs_rejects_unknown_code(connection):
    with pytest.raises(InputError, match="'EPSG:999999' is not in spatial_ref_sys"):
        resolve_crs(connection, "EPSG:999999")
