"""The server's plan for a tile's query."""

import pytest

from pgoptics.model.bounding_box import BoundingBox
from pgoptics.model.options import RunOptions
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.access_path import explain_query, iterate_plan_nodes
from pgoptics.source.introspection import open_source
from pgoptics.source.tile_query import build_tile_condition
from support.tables import create_skewed_table


@pytest.mark.parametrize(("spatial_type", "srid"), [("geometry", 27700), ("geometry", 4326), ("geography", 4326)])
def test_tile_query_uses_spatial_index(db, connection, spatial_type, srid):
    table = create_skewed_table(connection, f"{spatial_type}_{srid}", 30_000)
    box = BoundingBox(100e3, 100e3, 120e3, 120e3)
    if srid == 4326:
        connection.execute(f"""
        DROP INDEX {table}_geom_idx;
        ALTER TABLE {table} ALTER geom TYPE {spatial_type}(Point, 4326) USING ST_Transform(geom, 4326);
        CREATE INDEX ON {table} USING gist (geom);
        ANALYZE {table}
        """)
        box = BoundingBox(-5.0, 51.0, -4.8, 51.2)
    with open_source(db.server, RunOptions(table), ThreadPool()) as (source, connections):
        query = source.build_validated_query(build_tile_condition(source, box, 1000))
        plan = connections.run_task(lambda pooled_connection: explain_query(pooled_connection, query))
    nodes = list(iterate_plan_nodes(plan))
    assert f"{table}_geom_idx" in [node.get("Index Name") for node in nodes]
    assert "Seq Scan" not in [node["Node Type"] for node in nodes]
    assert any("st_dwithin" in node.get("Filter", "") for node in nodes)
