import json
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest
from matplotlib.figure import Figure
from PIL import Image

from pgoptics import InputError
from pgoptics.extraction.labels import count_labels
from pgoptics.extraction.methods import HdbscanExtraction
from pgoptics.visualization.figure.render import validate_axes
from pgoptics.visualization.style import PALETTE
from support.plots import save_run
from support.tables import create_point_table


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[], [3], [3] * 9, [0, 10, 20, 30], [0, 1e-140, 3e-140, 1e140]])
@pytest.mark.parametrize("options", [{"eps": 1}, {"columns": ["x", "y", "id"]}, {"columns": ["x"]}])
def test_save_plot_draws_degenerate_runs(db, connection, tmp_path, values, options):
    run = db.run(create_point_table(connection, values), min_pts=3, **options)
    result = save_run(run, tmp_path / "plot.svg")
    expected_counts = count_labels(connection, HdbscanExtraction(run.id, None).build_label_call())
    assert all(result[name] == expected_counts[name] for name in ("n_points", "n_clusters", "n_noise"))


def test_save_plot_escapes_names(db, connection, tmp_path):
    name, path = '$\\frac$ %s <b>"é"&\x07', tmp_path / "plot.svg"
    table = create_point_table(connection, range(5))
    connection.execute(f'CREATE TABLE "50% <x>" AS SELECT id::text AS "k%s", x AS "$\\x$", y FROM {table}')
    save_run(db.run("50% <x>", name=name, key=["k%s"], columns=["$\\x$", "y"]), path)
    assert ElementTree.parse(path).getroot().tag.endswith("svg")
    assert '$\\frac$ %s &lt;b&gt;"é"&amp;' in path.read_text()


@pytest.mark.parametrize("suffix", [".png", ".svg", ".html"])
def test_save_plot_overwrites_only_unmodified_output(blob_run, tmp_path, suffix):
    path = tmp_path / f"plot{suffix}"
    save_run(blob_run, path, cut=1)
    first_content = path.read_bytes()
    save_run(blob_run, path, cut=2)
    assert path.read_bytes() != first_content
    for user_content in (b"", b"user data", first_content[:200] + b" " + first_content[200:]):
        path.write_bytes(user_content)
        with pytest.raises(InputError, match="replace=True"):
            save_run(blob_run, path)
        assert path.read_bytes() == user_content
    with pytest.raises(InputError, match="cut must be at most run"):
        save_run(blob_run, path, replace=True, cut=7)
    assert path.read_bytes() == user_content
    save_run(blob_run, path, replace=True, cut=1)
    assert path.read_bytes() != user_content
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_plot_command_writes_image_and_reports_counts(run_cli, blob_run, tmp_path):
    result = json.loads(run_cli("plot", blob_run.id, "--cut", "1m", "-o", tmp_path / "plot.png", "--json").stdout)
    expected_counts = blob_run.extract(cut=1)
    assert (result["n_clusters"], result["n_noise"]) == (expected_counts["n_clusters"], expected_counts["n_noise"])
    Image.open(result["file"]).verify()
    colours = Image.open(result["file"]).convert("RGB").getcolors(2**24)
    assert PALETTE[0] in {"#" + bytes(rgb).hex() for _, rgb in colours}


@pytest.mark.parametrize(
    ("file_name", "expected_message"),
    [("plot.gif", ".png, .svg, .html"), ("absent/plot.png", "does not exist"), ("user.png", "--replace")],
)
def test_plot_command_rejects_output_path(run_cli, blob_run, tmp_path, file_name, expected_message):
    (tmp_path / "user.png").write_text("user data")
    assert expected_message in run_cli("plot", blob_run.id, "-o", tmp_path / file_name, status=2).stderr


def test_validate_axes_rejects_other_values():
    for value in ("left", [], Figure().subplots(1, 3)):
        with pytest.raises(InputError, match=r"^ax must be one matplotlib Axes .* got "):
            validate_axes(value)


def test_output_module_imports_no_plotting_library():
    code = "import sys, pgoptics.visualization.output; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"matplotlib", "bokeh", "numba"}.isdisjoint(modules)
