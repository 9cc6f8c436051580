import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from support.queries import fetch_scalar


def test_demo_reports_its_outputs_and_is_repeatable(run_cli, connection, tmp_path):
    lines = run_cli("demo", cwd=tmp_path).stdout.splitlines()
    assert "GeoNames" in lines[0] and "CC BY 4.0" in lines[0]
    assert [line.split() for line in lines[-2:]] == [["picture:", "pgoptics-demo.png"], ["page:", "pgoptics-demo.html"]]
    Image.open(tmp_path / "pgoptics-demo.png").verify()
    connection.execute("CREATE VIEW cities AS SELECT * FROM pgoptics_demo_places WHERE population > 1e6")

    result = json.loads(run_cli("demo", "--json", cwd=tmp_path).stdout)
    assert result["n_points"] == fetch_scalar(connection, "SELECT count(*) FROM pgoptics_demo_places") == 4901
    assert (
        result["n_tiles"] > 1
        and fetch_scalar(connection, "SELECT eps FROM optics.run WHERE id = %s", [result["run_id"]]) == 200_000
    )
    assert f"run {result['run_id']} " in (tmp_path / result["page"]).read_text(encoding="utf-8")
    largest_clusters, cuts = (connection.execute(query).fetchall() for query in result["sql"].values())
    assert [town for *_, town in largest_clusters[:5]] == ["Melbourne", "Sydney", "Perth", "Adelaide", "Brisbane"]
    assert cuts[0][2] > cuts[1][2] > cuts[2][2]
    assert fetch_scalar(connection, "SELECT count(*) FROM cities") == 5


def test_textbook_example(run_cli, connection, tmp_path):
    result = json.loads(
        run_cli("demo", "--example", "textbook", "--table", "Text Book", "--folder", tmp_path, "--json").stdout
    )
    assert (result["n_clusters"], result["n_noise"]) == (3, 2)
    ordering, clusters = (connection.execute(query).fetchall() for query in result["sql"].values())
    undefined, root = float("inf"), 2**0.5
    assert "".join(row[1] for row in ordering) == "abdecfghjkinmoqlp"
    assert [row[2] for row in ordering] == pytest.approx(
        [undefined, 1, 1, 1, root, root, undefined, root, 1, 1, root, undefined, 2, 2, 2, undefined, undefined]
    )
    assert clusters == [(0, "a b c d e f"), (1, "g h i j k"), (None, "l m n o p q")]
    assert {path.name for path in tmp_path.iterdir()} == {"pgoptics-demo-textbook.png", "pgoptics-demo-textbook.html"}


def test_existing_table_or_file_is_not_overwritten(run_cli, connection, tmp_path):
    connection.execute("CREATE TABLE mine AS SELECT 7 AS id")
    assert "--table" in run_cli("demo", "--table", "mine", "--replace", cwd=tmp_path, status=2).stderr
    assert fetch_scalar(connection, "SELECT id FROM mine") == 7
    (tmp_path / "pgoptics-demo.html").write_text("mine")
    assert "--replace" in run_cli("demo", cwd=tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert "places or textbook" in run_cli("demo", "--example", "iris", cwd=tmp_path, status=2).stderr


def test_index_is_usable_while_an_older_transaction_is_open(run_cli, connection, tmp_path):
    with connection.transaction():
        connection.execute("SELECT pg_current_xact_id()")
        assert json.loads(run_cli("demo", "--table", "busy", "--json", cwd=tmp_path).stdout)["n_tiles"] == 4


def test_demo_works_without_extras(dsn, tmp_path):
    extras = ["bokeh", "pandas", "pyarrow", "pyogrio", "pgpq", "pyproj", "sklearn", "distributed"]
    program = f"import sys; sys.modules.update(dict.fromkeys({extras})); from pgoptics.cli.main import main; main()"
    options = {"cwd": tmp_path, "env": os.environ | {"PGOPTICS_DSN": dsn}, "capture_output": True, "text": True}
    process = subprocess.run([sys.executable, "-c", program, "demo", "--table", "base"], **options)
    assert process.returncode == 0, process.stderr
    assert '"explorer" extra' in process.stdout.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["pgoptics-demo.png"]
