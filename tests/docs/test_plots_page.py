import shlex

import pytest
from matplotlib import pyplot

import pgoptics
from pgoptics.visualization.style import PALETTE
from support.doc_examples import list_examples
from support.plots import read_bars

pytestmark = pytest.mark.slow


def test_shell_example_writes_each_format(docs_root, run_cli, tmp_path):
    for line in list_examples(docs_root / "docs/plots.md", "sh")[0].splitlines():
        run_cli(*shlex.split(line)[1:], cwd=tmp_path)
    assert {path.name for path in tmp_path.glob("places.*")} == {"places.png", "places.svg", "places.html"}


def test_python_example_separates_setosa(docs_root, dsn, monkeypatch, tmp_path):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    monkeypatch.setenv("PGOPTICS_DSN", dsn)
    exec(list_examples(docs_root / "docs/plots.md", "python")[0], namespace)
    species = pgoptics.connect(dsn).get_run("iris").ordering().join(namespace["iris"]).species.tolist()
    ax = namespace["ax"]
    pyplot.close(ax.figure)
    assert list(read_bars(ax, "undefined-markers")) == [0, 50]
    assert [colour for _, colour in read_bars(ax).values()] == [PALETTE[0]] * 49 + [PALETTE[1]] * 99
    assert set(species[:50]) == {0}
    assert set(species[50:]) == {1, 2}
    assert (tmp_path / "iris.png").exists()
