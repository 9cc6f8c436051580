"""The examples in docs/files.md."""

import shlex

from support.doc_examples import list_examples


def test_console_example_prints_documented_output(run_cli, docs_root, tmp_path):
    page = docs_root / "docs/files.md"
    [csv_text] = list_examples(page, "csv")
    [transcript] = list_examples(page, "console")
    (tmp_path / "stations.csv").write_text(csv_text)
    for invocation in transcript.split("$ pgoptics ")[1:]:
        command, *expected_lines = invocation.splitlines()
        process = run_cli(*shlex.split(command), cwd=tmp_path)
        assert set(expected_lines) <= set((process.stderr + process.stdout).splitlines())


def test_python_example_uses_index_as_key(dsn, connection, docs_root, monkeypatch):
    monkeypatch.setenv("PGOPTICS_DSN", dsn)
    [script] = list_examples(docs_root / "docs/files.md", "python")
    exec(script, {})
    assert connection.execute("SELECT array_agg(id ORDER BY id) FROM halts").fetchone() == ([7, 9],)
