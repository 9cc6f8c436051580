"""Text in an exported CSV is inert in a spreadsheet, and can be restored."""

import csv
import re

import numpy as np
import pytest

import pgoptics
from support.doc_examples import list_examples
from support.reporters import RecordingReporter
from support.tables import create_point_table

KEYS = ["+447700900123", "=1+1", "'=1+1", "x;=1+1;", "-5", "'-5", "O'Brien", "plain"]


def read_keys(path):
    with path.open(newline="") as file:
        return {row["id"] for row in csv.DictReader(file)}


def create_run(dsn, connection, keys, reporter=None):
    table = create_point_table(connection, range(len(keys)), keys=keys)
    return pgoptics.connect(dsn, reporter=reporter).run(table, min_pts=2)


def test_formulas_are_escaped_with_a_notice_unless_disabled(dsn, connection, run_cli, tmp_path):
    run, path = create_run(dsn, connection, KEYS), tmp_path / "labels.csv"
    stderr = run_cli("extract", run.id, "--cut", 1, "-o", path).stderr
    assert "inserted an apostrophe in 5 values of labels.csv" in stderr
    assert "pass --no-escape-formulas" in stderr
    assert read_keys(path) == {"'+447700900123", "'=1+1", "''=1+1", "x;'=1+1;", "-5", "''-5", "O'Brien", "plain"}
    assert '"x;\'=1+1;"' in path.read_text()

    stderr = run_cli("extract", run.id, "--cut", 1, "-o", path, "--replace", "--no-escape-formulas").stderr
    assert "notice" not in stderr
    assert read_keys(path) == set(KEYS)


def test_apostrophe_alone_gives_no_notice(dsn, connection, tmp_path):
    reporter = RecordingReporter()
    run = create_run(dsn, connection, ["O'Brien", "a,'=b"], reporter)
    reporter.notices.clear()
    run.export(tmp_path / "labels.csv", cut=1)
    assert reporter.notices == []


@pytest.mark.parametrize("seed", range(2))
def test_random_text_is_inert_and_the_documented_pattern_restores_it(dsn, connection, tmp_path, seed):
    random, alphabet = np.random.default_rng(seed), list("'\"=+-@;,\t\r\n 5a")
    keys = sorted({"".join(random.choice(alphabet, random.integers(1, 7))) for _ in range(3000)})
    create_run(dsn, connection, keys).export(tmp_path / "labels.csv", cut=1)
    escaped_keys = read_keys(tmp_path / "labels.csv")
    [pattern] = list_examples("docs/files.md", "regex")
    assert sorted(re.sub(pattern.strip(), "", key) for key in escaped_keys) == keys
    cells = [cell for key in escaped_keys if not re.fullmatch("-5+", key) for cell in re.split("[;\t\r\n]", key)]
    assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))] == []
