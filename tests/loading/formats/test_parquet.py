"""GeoParquet."""

from support.loader import create_geodataframe


def test_compound_crs(loader, tmp_path):
    create_geodataframe("POINT(1 2)", crs=7405).to_parquet(tmp_path / "in.parquet")
    assert loader.load_source(tmp_path / "in.parquet").srid == 7405


def test_geoarrow_points_with_covering_boxes(loader, tmp_path):
    path = tmp_path / "in.parquet"
    create_geodataframe("POINT(1 2)", None).to_parquet(path, geometry_encoding="geoarrow", write_covering_bbox=True)
    loader.load_source(path)
    assert list(loader.fetch_column_types()) == ["id", "geom"]
    assert loader.fetch_values("ST_AsEWKT(geom)") == ["SRID=27700;POINT(1 2)", None]
