"""GeoPackage, Shapefile and FlatGeobuf."""

import pytest

from pgoptics import InputError
from support.loader import TRIANGLE_WKT, create_geodataframe


def test_shapefile_without_code_page_requires_encoding(reader, tmp_path):
    path = tmp_path / "in.shp"
    create_geodataframe("POINT(1 2)", name=["Łódź"]).to_file(path, encoding="cp1250")
    path.with_suffix(".cpg").unlink()
    with pytest.raises(InputError, match="the file's encoding"):
        reader.read_file(path)
    assert reader.read_file(path, encoding="cp1250")["name"].to_pylist() == ["Łódź"]


def test_shapefile_with_missing_sidecar_files(reader, tmp_path):
    path = tmp_path / "in.shp"
    create_geodataframe("POINT(1 2)", name=["a"]).to_file(path)
    path.with_suffix(".dbf").unlink()
    assert len(reader.read_file(path)) == 1
    assert "in.dbf is missing" in reader.output
    path.with_suffix(".shx").unlink()
    with pytest.raises(InputError, match=r"in\.shx is missing"):
        reader.read_file(path)


def test_geopackage_layers_and_feature_ids(loader, tmp_path):
    path = tmp_path / "in.gpkg"
    create_geodataframe("POINT(1 2)", None, fid=[40, 7]).to_file(path, layer="stops")
    create_geodataframe(TRIANGLE_WKT).to_file(path, layer="zones")
    with pytest.raises(InputError, match=r"layer.*'stops', 'zones'"):
        loader.load_source(path)
    assert loader.load_source(path, layer="stops").rows_without_geometry == 1
    assert loader.fetch_values("id") == [7, 40]


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "fgb", "vrt"])
def test_virtual_format_is_rejected_under_any_suffix(reader, suffix):
    other_path = reader.write_file("lon,lat\n1,2\n", "other.csv")
    layer = f"<OGRVRTLayer name='other'><SrcDataSource>{other_path}</SrcDataSource></OGRVRTLayer>"
    with pytest.raises(InputError, match=r"is not|unsupported suffix"):
        reader.read_content(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>", f"in.{suffix}")
